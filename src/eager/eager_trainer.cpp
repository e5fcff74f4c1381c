#include "eager/eager_trainer.h"

#include <cmath>

#include "base/json.h"
#include "base/text.h"
#include "federation/algorithm.h"
#include "model/instructions/examples.h"
#include "workers/worker_trainer.h"

namespace covey::eager {
namespace {

using nlohmann::json;
using workers::Task;

// Beside a reply's weights: a row of what is `Tallied` for each batch, and then its number of examples.
constexpr const char* kTallies = "covey tallies";

Job job_for_workers(Job job, const Dataset& dataset, Words command) {
  const Path folder = std::filesystem::current_path();
  job.trainer = {.command = std::move(command),
                 .api = "covey",
                 .app = "",
                 .format = "",
                 .gpus_per_client = {},
                 .gpu_memory = {},
                 .retries = 0,
                 .config = Document::map(),
                 .env = {},
                 .workdir = folder,
                 .job_dir = folder,
                 .container = {},
                 .checks_strategy = false,
                 .keeps_state = false};
  job.round = {.deadline = INFINITY};
  job.clients = {std::max(dataset.clients.count(), 1), {}};
  // Each has a folder.
  for (int client = 0; client < job.clients.count; ++client) {
    const std::string name = dataset.clients.name(client);
    job.clients.names.push_back(is_client_name(name) ? name : fmt::format("number-{}", client));
  }
  return job;
}

// One for each batch. It takes them out of the reply.
std::vector<Metrics> take_tallies(StoredTensors& stored) {
  const auto tensor = std::ranges::find(stored.tensors, kTallies, &TensorInfo::name);
  ensure(tensor != stored.tensors.end(), "a worker's reply has its tallies");
  std::vector<std::array<double, kTalliedCount + 1>> rows(tensor->shape.at(0));
  read_part(stored, *tensor, 0, std::as_writable_bytes(std::span(rows)));
  stored.tensors.erase(tensor);
  std::vector<Metrics> batches(rows.size());
  std::ranges::transform(rows, batches.begin(), [](const auto& row) {
    return Metrics{.loss_sum = row[kLossSum],
                   .correct = std::llround(row[kHits]),
                   .count = std::llround(row.back()),
                   .judged = std::llround(row[kJudged]),
                   .weight_surplus = row[kLossWeight] - row.back()};
  });
  return batches;
}

}  // namespace

EagerTrainer::EagerTrainer(const Job& job, const Dataset& dataset, Words command, const std::string& device,
                           std::optional<int> parallel)
    : job_(job),
      dataset_(dataset),
      workers_job_(job_for_workers(job, dataset, std::move(command))),
      gpus_(workers::choose_gpus(workers_job_, device)),
      parallel_(parallel.value_or(
          workers::default_parallel(gpus_, job.cohort.value_or(workers_job_.clients.count)))),
      work_{job.local.batch, job.local.epochs, job.local.steps} {
  if (make_algorithm(job)->traits().sets_offset)
    throw job.error("algorithm", "corrects each gradient, which only the native engine does",
                    "use another algorithm");
}

workers::Reply& EagerTrainer::reply_of(workers::Outcome& outcome) const {
  if (!outcome.reply) {
    throw failure(fmt::format("{}: PyTorch's worker {}", outcome.task.describe(), outcome.failure),
                  "if it ran out of memory, lower --parallel or local.batch");
  }
  if (const json said = json::parse(outcome.reply->structure, nullptr, false); said.contains("refusal")) {
    throw bad_input(printable(said["refusal"].at(0).get<std::string>()),
                    printable(said["refusal"].at(1).get<std::string>()));
  }
  return *outcome.reply;
}

Module EagerTrainer::describe() {
  Module module;
  pool_.run({{.kind = Task::Kind::Weights}}, {}, [&](workers::Outcome& outcome) {
    const workers::Reply& reply = reply_of(outcome);
    const json said = json::parse(reply.structure);
    module = {load(reply.stored),   {said.at("statistics"), said.at("frozen"), said.at("aliases")},
              said.at("arrays"),    said.at("takes_integers"),
              said.at("outputs"),   said.at("least_batch"),
              said.at("precision"), said.at("adapter")};
  });
  work_.least_batch = module.least_batch;
  return module;
}

void EagerTrainer::share_data(std::vector<float> class_weights) {
  class_weights_ = std::move(class_weights);
  if (dataset_.train.count() > 0) train_.emplace(job_, dataset_, dataset_.train);
  if (dataset_.test.count() > 0) test_.emplace(job_, dataset_, dataset_.test);
}

void EagerTrainer::set_model(const ModelState& state, TensorRoles roles, int round) {
  model_.emplace(state.weights.entries(), std::move(roles), make_algorithm(job_)->traits().optimizer_states)
      .go_on_from(state, round);
  round_ = round;
}

void EagerTrainer::train(const RoundRequest& request, const std::function<void(Updates&)>& take) {
  std::vector<Task> tasks;
  for (const ClientTask& client : request.tasks) {
    tasks.emplace_back(workers::make_task(workers_job_, Task::Kind::Train, client.client, request.round))
        .details = json_text(json{{"examples", train_.value().description()},
                                  {"class_weights", class_weights_},
                                  {"batches", training_batches(job_, dataset_, work_, client)},
                                  {"optimizer", describe_optimizer(request)}});
  }
  pool_.run(tasks, model_.value().stored(), [&](workers::Outcome& outcome) {
    StoredTensors& update = reply_of(outcome).stored;
    const std::vector<Metrics> steps = take_tallies(update);
    ClientReport report{.client = outcome.task.client,
                        .examples = dataset_.clients.size(outcome.task.client),
                        .train = {},
                        .fault = model_->find_fault(update),
                        .placement = outcome.placement,
                        .steps = std::ssize(steps)};
    for (const Metrics& step : steps) report.train += step;
    StoredUpdate stored(*model_, std::move(report), &update);
    take(stored);
  });
  round_ = request.round;
}

std::optional<Score> EagerTrainer::evaluate() {
  if (!test_) return std::nullopt;
  const std::vector<TestBatch> batches = test_batches(dataset_, work_.batch);
  const auto shares = std::min<size_t>(batches.size(), std::min(parallel_, workers_job_.clients.count));
  std::vector<Task> tasks;
  for (size_t share = 0; share < shares; ++share) {
    const size_t first = batches.size() * share / shares;
    const auto own = std::span(batches).subspan(first, batches.size() * (share + 1) / shares - first);
    tasks
        .emplace_back(workers::make_task(workers_job_, Task::Kind::Evaluate, static_cast<int>(share), round_))
        .details = json_text(json{{"examples", test_->description()},
                                  {"class_weights", class_weights_},
                                  {"batches", describe_batches(job_, dataset_, own)}});
  }
  std::vector<Metrics> by_client(std::max(dataset_.test_clients.count(), 1));
  size_t next = 0;
  pool_.run(tasks, model_.value().stored(), [&](workers::Outcome& outcome) {
    for (const Metrics& batch : take_tallies(reply_of(outcome).stored))
      by_client[batches.at(next++).client] += batch;
  });
  Score score;
  for (const Metrics& client : by_client) score += client;
  if (dataset_.test_clients.count() > 0) score.spread = spread_across(by_client);
  return score;
}

}  // namespace covey::eager
