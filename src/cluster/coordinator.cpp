#include "cluster/coordinator.h"

#include <cstring>

#include "base/changes.h"
#include "base/error.h"
#include "base/log.h"
#include "base/text.h"
#include "cluster/messages.h"

namespace covey::cluster {
namespace {

// By rank, then by order.
std::vector<std::vector<RoundRequest>> split_cohort(const Engine& engine,
                                                    std::span<const Engine::Order> orders, int ranks) {
  std::vector<int64_t> work;
  std::vector<RoundRequest> empty;
  for (const Engine::Order& order : orders) {
    empty.push_back({{},
                     order.request->local,
                     order.request->round,
                     order.request->gradient,
                     order.request->update_clip});
    for (const ClientTask& task : order.request->tasks)
      work.push_back(1 + engine.rows(order.run, task.client));
  }
  const std::vector<int> owners = balance(work, ranks);
  std::vector shares(ranks, empty);
  auto owner = owners.begin();
  for (size_t index = 0; index < orders.size(); ++index) {
    for (const ClientTask& task : orders[index].request->tasks) shares[*owner++][index].tasks.push_back(task);
  }
  return shares;
}

void require_alike(const RankTerms& root, const RankTerms& helper, const std::string& name) {
  for_each_change(
      root, helper, [&](const std::string& key, const std::string& first, const std::string& own) {
        throw bad_input(fmt::format("{}: {} is {}, and at rank 0 it is {}", name, key, own, first),
                        "give every rank the same job, files and kind of device");
      });
}

}  // namespace

// A helper's clients, which it has already added to its own sum.
class Coordinator::ShippedUpdates final : public Updates {
 public:
  ShippedUpdates(Coordinator& coordinator, int rank, int run, const Trained& trained)
      : coordinator_(coordinator), rank_(rank), run_(run), trained_(trained) {}

  std::span<const ClientReport> reports() const override { return trained_.reports; }
  double norm(int index) override { return trained_.norms.at(index); }

  void add_to_sum(std::span<const UpdateFactor> factors) override {
    ensure(std::ranges::equal(factors, trained_.factors), "every rank gives an update the same factor");
  }

  void add_to_side_sum(int /*side*/, std::span<const UpdateFactor> /*factors*/) override {}

  Tensors fetch(int index) override {
    coordinator_.order(rank_, {{"order", Order::Fetch}, {"run", run_}, {"index", index}});
    return unpack_tensors(coordinator_.reply_of(rank_));
  }

 private:
  Coordinator& coordinator_;
  int rank_;
  int run_;
  const Trained& trained_;
};

Coordinator::~Coordinator() {
  try {
    order_all({{"order", Order::Leave}});
  } catch (const std::exception&) {
    // A signal has cut the wait short, so the helpers are ended with the process.
  }
}

void Coordinator::order(int rank, const Message& message) {
  const Order kind = message.at("order");
  send_message(group_, rank, message);
  if (kind != Order::Weights && kind != Order::State && kind != Order::Sum && kind != Order::Leave)
    owing_.insert(rank);
}

void Coordinator::order_all(const Message& message) {
  discard_replies();
  for (int rank = 1; rank < size(); ++rank) order(rank, message);
}

void Coordinator::discard_replies() {
  for (; !owing_.empty(); owing_.erase(owing_.begin())) receive_message(group_, *owing_.begin());
}

Message Coordinator::reply_of(int rank) {
  Message message = receive_message(group_, rank);
  owing_.erase(rank);
  if (message.contains("reply")) return std::move(message.at("reply"));
  const int status = message.at("status");
  const std::string cause = message.at("cause");
  throw Error(status, status > kExitBySignal ? cause : name_of(rank) + ": " + cause, message.at("hint"));
}

std::string Coordinator::name_of(int rank) const {
  if (rank >= std::ssize(assignments_)) return fmt::format("rank {}", rank);
  return group_.shares_process() ? "GPU-" + assignments_[rank].gpu
                                 : fmt::format("rank {} on {}", rank, resources_[rank].host);
}

DeviceAssignment Coordinator::survey(const std::vector<std::string>& labels, const RankResources& own) {
  is_fresh_.clear();
  assignments_.clear();
  resources_ = {own};
  order_all({{"order", Order::Survey}, {"labels", labels}});
  for (int rank = 1; rank < size(); ++rank) resources_.push_back(reply_of(rank));
  assignments_ = assign_devices(resources_);
  return assignments_.front();
}

void Coordinator::open(int parallel, const std::string& tuning, const RankTerms& own) {
  const auto check = [&](int rank) {
    const Message reply = reply_of(rank);
    require_alike(own, reply.at("terms"), name_of(rank));
    if (reply.at("parallel") < parallel) {
      log::warning(
          fmt::format("{} has memory for only --parallel {}; pass that for results that repeat exactly",
                      name_of(rank), reply.at("parallel").get<int>()));
    }
  };
  for (int rank = 1; rank < size(); ++rank) {
    order(
        rank,
        {{"order", Order::Open}, {"device", assignments_[rank]}, {"parallel", parallel}, {"tuning", tuning}});
    // Runs that each lease several GPUs take them in one order, so that no two wait for each other.
    // Ranks that share one take their parts of it in turn.
    if (group_.shares_process() || assignments_[rank].sharers > 1) check(rank);
  }
  while (!owing_.empty()) check(*owing_.begin());
}

void Coordinator::share_weights(Engine& engine, int run) {
  const bool is_first = !is_fresh_.contains(run);
  if (std::exchange(is_fresh_[run], true)) return;
  DeviceModel& model = engine.model(run);
  floats_.resize(is_first ? model.layout().total_floats() : model.layout().changing_floats());
  model.read_weights(floats_);
  order_all({{"order", Order::Weights}, {"run", run}, {"floats", floats_.size()}});
  broadcast(group_, floats_);
}

void Coordinator::add_sums(Engine& engine, int run) {
  engine.model(run).take_sum(floats_);
  order_all({{"order", Order::Sum}, {"run", run}});
  sum_at_root(group_, floats_, scratch_);
  engine.model(run).write_sum(floats_);
}

void Coordinator::send_states(Engine& engine, int rank, int run, const RoundRequest& request) {
  ClientStore* store = engine.client_store(run);
  for (const ClientTask& task : store != nullptr ? request.tasks : std::vector<ClientTask>()) {
    const RecordId record = store->record_of(task.client);
    if (record == kNoRecord) continue;
    order(rank, {{"order", Order::State},
                 {"run", run},
                 {"client", task.client},
                 {"state", pack_tensors(store->read(record))}});
  }
}

void Coordinator::fetch_states(Engine& engine, int rank, int run, std::span<const ClientReport> reports) {
  ClientStore* store = engine.client_store(run);
  for (const ClientReport& report : reports) {
    if (store == nullptr || !report.fault.empty()) continue;
    order(rank, {{"order", Order::FetchState}, {"run", run}, {"client", report.client}});
    const Tensors state = unpack_tensors(reply_of(rank));
    store->write(store->stage(report.client), state);
  }
}

void Coordinator::train(Engine& engine, std::span<const Engine::Order> orders) {
  discard_replies();
  for (const Engine::Order& each : orders) share_weights(engine, each.run);
  const std::vector<std::vector<RoundRequest>> shares = split_cohort(engine, orders, size());
  for (int rank = 1; rank < size(); ++rank) {
    Message runs;
    for (size_t index = 0; index < orders.size(); ++index) {
      const RoundRequest& request = shares[rank][index];
      const int run = orders[index].run;
      send_states(engine, rank, run, request);
      runs.push_back({{"run", run},
                      {"round", request.round},
                      {"tasks", request.tasks},
                      {"pull", request.gradient.pull},
                      {"clip", request.update_clip},
                      {"server", pack_tensors(state_for_clients(engine.model(run).server_state(), true))}});
    }
    order(rank, {{"order", Order::Train}, {"runs", std::move(runs)}});
  }
  std::vector own(orders.begin(), orders.end());
  for (size_t index = 0; index < own.size(); ++index) own[index].request = &shares[0][index];
  engine.train(own);

  for (int rank = 1; rank < size(); ++rank) {
    const std::vector<Trained> trained = reply_of(rank);
    for (size_t index = 0; index < orders.size(); ++index) {
      if (trained.at(index).reports.empty()) continue;
      DeviceModel& model = engine.model(orders[index].run);
      fetch_states(engine, rank, orders[index].run, trained[index].reports);
      ShippedUpdates updates(*this, rank, orders[index].run, trained[index]);
      (*orders[index].take)(updates);
      model.host_state().add_steps(trained[index].weighted_steps);
    }
  }
  for (const Engine::Order& each : orders) {
    add_sums(engine, each.run);
    is_fresh_[each.run] = false;
  }
}

std::vector<Tallies> Coordinator::tally_test(Engine& engine, int run) {
  share_weights(engine, run);
  order_all({{"order", Order::Evaluate}, {"run", run}});
  std::vector<Tallies> by_group = engine.tally(run, ScoredPart::Test);
  for (int rank = 1; rank < size(); ++rank) {
    const std::vector<Tallies> share = reply_of(rank);
    for (size_t group = 0; group < by_group.size(); ++group) by_group[group] += share.at(group);
  }
  return by_group;
}

std::vector<DeviceUsage> Coordinator::usage(Engine& engine) {
  std::vector all{engine.usage()};
  order_all({{"order", Order::Usage}});
  for (int rank = 1; rank < size(); ++rank) {
    const Message reply = reply_of(rank);
    const std::string uuid = reply.at(2);
    all.push_back({reply.at(0), reply.at(1), uuid.empty() ? std::nullopt : std::optional(uuid), reply.at(3),
                   reply.at(4)});
  }
  return all;
}

}  // namespace covey::cluster
