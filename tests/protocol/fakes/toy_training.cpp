#include "protocol/fakes/toy_training.h"

#include <algorithm>
#include <cmath>

#include "base/signals.h"
#include "base/text.h"
#include "federation/algorithms/table.h"
#include "federation/round_loop.h"
#include "job/catalogue.h"

namespace covey::testing {
namespace {

constexpr int kMostToyClients = 5;

}  // namespace

std::vector<std::string> toy_names(int clients) {
  std::vector<std::string> names(clients);
  for (int client = 0; client < clients; ++client) names[client] = static_cast<char>('a' + client);
  return names;
}

Job toy_job(JobRole role, int clients, const std::string& more) {
  const std::string text = fmt::format(
      "name: toy\nrounds: {}\nclients: [{}]\nserver: {{momentum: 0.5}}\nevaluate: {{every: 2}}\n{}",
      kToyRounds, join(toy_names(clients)), more);
  return parse_job(parse_document(text, "toy.yaml"), "toy.yaml",
                   {{}, algorithm_choices(), [](const Job& job) { make_algorithm(job); }}, role);
}

Tensors toy_weights() {
  Tensors weights;
  std::ranges::fill(weights.add_floats("weight", {5, 7}), 0.25F);
  std::ranges::fill(weights.add_floats("bias", {7}), -1.5F);
  return weights;
}

Tensors toy_update(Tensors weights, int client, int round, int memory) {
  RandomStream random(derive(derive(seed_key(client, "toy"), round), memory));
  for (const TensorInfo& tensor : weights.entries()) {
    for (float& value : weights.floats(tensor)) value = 0.9F * value + static_cast<float>(random.normal());
  }
  return weights;
}

int64_t toy_examples(int client, int round, const Counted& only) {
  const bool is_left_out =
      !only.empty() && std::ranges::count(only.at(round - 1), toy_names(client + 1).back()) == 0;
  return is_left_out ? 0 : 10 + 3 * client;
}

net::Answer ToySite::perform(const net::Task& task, const StoredTensors& model) {
  const Schedule::Fate fate = schedule_.step(task.describe());
  const double end = fake_seconds() + random_seconds(0.01, 0.1) + fate.delay + (fate.hangs ? 20 : 0);
  for (; !has_come(end); throw_if_stopped()) sleep_until(std::min(end, fake_seconds() + 0.2));
  if (fate.fails) throw failure("the toy program failed", "");

  net::Answer answer;
  answer.report.examples = 1;
  answer.report.train = {.count = 1, .is_from_program = true, .reported = {{"loss", {{1.0}, 1, false}}}};
  if (task.kind == net::Task::Kind::Weights) answer.stored = store(toy_weights(), file_.get());
  if (task.kind != net::Task::Kind::Train) return answer;
  answer.report.examples = toy_examples(client_, task.round, only_);
  const Tensors start = load(model);
  Tensors update = toy_update(start, client_, task.round, task.standing.last_counted);
  // On a coarse grid, so that a masked sum is exact whoever has had a say in its unit.
  for (const TensorInfo& tensor : update.entries()) {
    const float* before = start.floats(start.at(tensor.name)).data();
    for (float& value : update.floats(tensor)) value = std::round((value - *before++) * 1024) / 1024;
  }
  answer.stored = store(update, file_.get());
  answer.stored.is_difference = true;
  return answer;
}

GatedToySite::GatedToySite(const Job& job, int client, const Path& folder)
    : job_(job), client_(client), gate_(ToyAuthority::get().identity(job.clients.name(client)), {}, folder) {}

std::unique_ptr<net::SiteTrainer> GatedToySite::open(Schedule& schedule, const net::Plan& plan,
                                                     const Counted& only) {
  return behind_gate(std::make_unique<ToySite>(schedule, client_, only), gate_, {"toy", plan, job_});
}

std::optional<ToyCheckpoints::Saved> ToyCheckpoints::latest() const {
  const std::lock_guard lock(mutex_);
  return latest_;
}

class ToyCheckpoints::Committer final : public RoundCommitter {
 public:
  Committer(ToyCheckpoints& checkpoints, Trainer& trainer, Saved from)
      : checkpoints_(checkpoints), trainer_(trainer), saved_(std::move(from)) {}

  std::optional<int> next_round() override {
    return saved_.round() < kToyRounds ? std::optional(saved_.round() + 1) : std::nullopt;
  }

  void log_round(const RoundRecord& record) override {
    saved_.counted.push_back(record.clients);
    remark(fmt::format("round {} counts {}", record.round, join(record.clients)));
  }

  void commit(const RoundRecord& record) override {
    if (record.round < kToyRounds && own_random().below(2) == 0) return;
    saved_.state = trainer_.model().save();
    own_process()->on_sync();
    const std::lock_guard lock(checkpoints_.mutex_);
    throw_if_stopped();
    checkpoints_.latest_ = saved_;
  }

  void fail(const std::exception_ptr& cause, bool /*is_model_logged*/) override {
    std::rethrow_exception(cause);
  }

 private:
  ToyCheckpoints& checkpoints_;
  Trainer& trainer_;
  Saved saved_;
};

void ToyCheckpoints::train(const Job& job, Trainer& trainer, Saved from) {
  Server server(job, trainer, {}, 1);
  Committer committer(*this, trainer, std::move(from));
  run_rounds(std::array{RunParts{job, trainer, server, committer}});
}

std::string bytes_of(const Tensors& weights) {
  std::string bytes;
  for (const char* name : {"weight", "bias"}) {
    const std::span<const std::byte> own = weights.bytes(weights.at(name));
    bytes.append(reinterpret_cast<const char*>(own.data()), own.size());
  }
  return bytes;
}

const ToyAuthority& ToyAuthority::get() {
  static const ToyAuthority instance;
  return instance;
}

ToyAuthority::ToyAuthority() {
  for (const std::string& name : toy_names(kMostToyClients)) {
    // The authority keeps no record of these, which a server would read again and again.
    const net::Identity made = authority.passing_identity(net::Holder::Site, name, {}, 365 * 24 * 3600);
    net::make_private_folder(identity(name).path());
    write_secret(identity(name).key_file(), {made.key.private_pem()});
    identity(name).store_certificate(made.certificate, made.authority);
  }
}

}  // namespace covey::testing
