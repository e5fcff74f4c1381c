#include "cluster/helper.h"

#include "cluster/messages.h"
#include "federation/server.h"

namespace covey::cluster {
namespace {

class Helper {
 public:
  Helper(Group& group, RankSetup& setup) : group_(group), setup_(setup) {}

  void follow_orders() {
    while (true) {
      const Message order = receive_message(group_, 0);
      const Order kind = order.at("order");
      if (kind == Order::Leave) return;
      if (kind == Order::Weights) {
        take_weights(order);
        continue;
      }
      if (kind == Order::Sum) {
        sum_at_leader(group_, sums_.at(order.at("run")), floats_);
        continue;
      }
      // The leader has given up the runs that an earlier error was about.
      if (kind == Order::Survey) error_.reset();
      Message reply;
      attempt([&] { reply = {{"reply", answer(kind, order)}}; });
      if (error_)
        reply = {{"status", error_->exit_status()}, {"cause", error_->what()}, {"hint", error_->hint()}};
      error_.reset();
      send_message(group_, 0, reply);
      if (kind == Order::Survey && reply.contains("reply")) attempt([&] { setup_.load(); });
    }
  }

 private:
  // An error waits for the next reply. Until then the rank still does its part along the tree.
  void attempt(const std::function<void()>& work) {
    try {
      if (!error_) work();
    } catch (const std::exception& error) {
      error_ = as_error(error);
    }
  }

  Message answer(Order kind, const Message& order) {
    if (kind == Order::Survey) return setup_.survey(order.at("labels"));
    if (kind == Order::Open) {
      engine_ = &setup_.open(order.at("seat"), {group_.rank(), group_.size()}, order.at("parallel"),
                             order.at("tuning"));
      return {{"likeness", setup_.terms()}, {"parallel", engine_->parallel()}};
    }
    if (kind == Order::Train) return train(order.at("runs"));
    if (kind == Order::Fetch) return fetch(order.at("run"), order.at("index"));
    if (kind == Order::Evaluate) return engine_->evaluate_share(order.at("run"));
    const DeviceUsage usage = engine_->usage();
    return {usage.kind, usage.name, usage.uuid.value_or(""), usage.busy_seconds, usage.peak_memory_bytes};
  }

  // The rule for a factor needs only the job, so a wave need not wait for the leader.
  void count(int run, Updates& updates, Trained& trained) {
    const Job& job = setup_.job(run);
    for (int index = 0; index < std::ssize(updates.reports()); ++index) {
      ClientReport report = updates.reports()[index];
      report.rank = group_.rank();
      trained.reports.push_back(report);
      trained.norms.push_back(job.privacy && report.fault.empty() ? updates.norm(index) : 0);
      const float factor = trained.factors.emplace_back(update_factor(job, updates, index, report));
      kept_[run].push_back(job.server.is_robust() && factor > 0 ? updates.fetch(index) : Tensors());
    }
    updates.add_to_sum(std::span(trained.factors).last(updates.reports().size()));
  }

  Message train(const Message& runs) {
    std::vector<RoundRequest> requests(runs.size());
    std::vector<std::function<void(Updates&)>> takes(runs.size());
    std::vector<Trained> trained(runs.size());
    std::vector<Engine::Order> orders;
    kept_.clear();
    for (size_t index = 0; index < runs.size(); ++index) {
      const int run = runs[index].at("run");
      const int round = runs[index].at("round");
      requests[index] = {runs[index].at("tasks"), setup_.job(run).local.in_round(round), round};
      takes[index] = [&, run, index](Updates& updates) { count(run, updates, trained[index]); };
      orders.push_back({run, &requests[index], &takes[index]});
    }
    engine_->train(orders);
    for (size_t index = 0; index < runs.size(); ++index) {
      DeviceModel& model = engine_->model(orders[index].run);
      trained[index].weighted_steps = model.host_state().take_steps();
      // Now, so that if the device fails, this reply says so.
      model.take_sum(sums_[orders[index].run]);
    }
    return trained;
  }

  Message fetch(int run, size_t index) {
    const std::vector<float> floats = engine_->model(run).layout().pack(
        std::exchange(kept_.at(run).at(index), {}), WeightLayout::Part::Changing);
    const auto* bytes = reinterpret_cast<const uint8_t*>(floats.data());
    return Message::binary(std::vector(bytes, bytes + std::span(floats).size_bytes()));
  }

  void take_weights(const Message& order) {
    floats_.resize(order.at("floats"));
    broadcast(group_, floats_);
    attempt([&] { engine_->model(order.at("run")).write_weights(floats_); });
  }

  Group& group_;
  RankSetup& setup_;
  Engine* engine_ = nullptr;
  std::optional<Error> error_;
  std::map<int, std::vector<Tensors>> kept_;  // by run: the updates that a robust rule will fetch
  std::vector<float> floats_;
  std::map<int, std::vector<float>> sums_;
};

}  // namespace

void help(Group& group, RankSetup& setup) {
  Helper(group, setup).follow_orders();
}

}  // namespace covey::cluster
