#include "cluster/helper.h"

#include "base/error.h"
#include "cluster/messages.h"
#include "federation/algorithm.h"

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
      if (kind == Order::State) {
        attempt([&] {
          const Tensors state = unpack_tensors(order.at("state"));
          engine_->client_store(order.at("run"))->replace(order.at("client"), &state);
        });
        continue;
      }
      if (kind == Order::Sum) {
        sum_at_root(group_, sums_.at(order.at("run")), floats_);
        continue;
      }
      // The root has given up the runs that an earlier error was about.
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
      engine_ = &setup_.open(order.at("device"), {group_.rank(), group_.size()}, order.at("parallel"),
                             order.at("tuning"));
      return {{"terms", setup_.terms()}, {"parallel", engine_->parallel()}};
    }
    if (kind == Order::Train) return train(order.at("runs"));
    if (kind == Order::Fetch) return fetch(order.at("run"), order.at("index"));
    if (kind == Order::FetchState) {
      ClientStore& store = *engine_->client_store(order.at("run"));
      return pack_tensors(store.read(store.staged_record_of(order.at("client"))));
    }
    if (kind == Order::Evaluate) return engine_->tally(order.at("run"), ScoredPart::Test);
    const DeviceUsage usage = engine_->usage();
    return {usage.kind, usage.name, usage.uuid.value_or(""), usage.busy_seconds, usage.peak_memory_bytes};
  }

  // The stages need only the job, so a wave need not wait for the root.
  void count(int run, const RoundRequest& request, Updates& updates, Trained& trained) {
    const std::unique_ptr<Algorithm> algorithm = make_algorithm(setup_.job(run));
    const ReplyPipeline pipeline(*algorithm);
    const AlgorithmTraits& traits = pipeline.traits();
    const std::vector<ClientReport> reports = pipeline.process(request, updates);
    const std::vector<UpdateFactor> factors = factors_of(reports);
    for (int index = 0; index < std::ssize(factors); ++index) {
      ClientReport& report = trained.reports.emplace_back(updates.reports()[index]);
      report.rank = group_.rank();
      trained.norms.push_back(traits.reads_norms && report.fault.empty() ? updates.norm(index) : 0);
      trained.factors.push_back(factors[index]);
      kept_[run].push_back(traits.reads_updates && report.fault.empty() ? updates.fetch(index) : Tensors());
    }
    add_to_sums(updates, reports, traits.side_sums);
  }

  RoundRequest request_in(const Message& order) {
    const int run = order.at("run");
    const int round = order.at("round");
    RoundRequest request{order.at("tasks"), setup_.job(run).local.in_round(round), round};
    request.gradient.pull = order.at("pull");
    request.update_clip = order.at("clip");
    engine_->model(run).server_state() = unpack_tensors(order.at("server"));
    if (ClientStore* store = engine_->client_store(run)) store->abandon();
    return request;
  }

  Message train(const Message& runs) {
    std::vector<RoundRequest> requests(runs.size());
    std::vector<std::function<void(Updates&)>> takes(runs.size());
    std::vector<Trained> trained(runs.size());
    std::vector<Engine::Order> orders;
    kept_.clear();
    for (size_t index = 0; index < runs.size(); ++index) {
      const int run = runs[index].at("run");
      requests[index] = request_in(runs[index]);
      takes[index] = [&, run, index](Updates& updates) {
        count(run, requests[index], updates, trained[index]);
      };
      orders.push_back({run, &requests[index], &takes[index]});
    }
    engine_->train(orders);
    for (size_t index = 0; index < runs.size(); ++index) {
      DeviceModel& model = engine_->model(orders[index].run);
      trained[index].weighted_steps = model.host_state().take_steps();
      ClientStore* store = engine_->client_store(orders[index].run);
      for (const ClientTask& task : store != nullptr ? requests[index].tasks : std::vector<ClientTask>())
        store->replace(task.client, nullptr);
      // Now, so that if the device fails, this reply says so.
      model.take_sum(sums_[orders[index].run]);
    }
    return trained;
  }

  Message fetch(int run, size_t index) { return pack_tensors(kept_.at(run).at(index)); }

  void take_weights(const Message& order) {
    floats_.resize(order.at("floats"));
    broadcast(group_, floats_);
    attempt([&] { engine_->model(order.at("run")).write_weights(floats_); });
  }

  Group& group_;
  RankSetup& setup_;
  Engine* engine_ = nullptr;
  std::optional<Error> error_;
  std::map<int, std::vector<Tensors>> kept_;  // by run: the updates that the algorithm may fetch
  std::vector<float> floats_;
  std::map<int, std::vector<float>> sums_;
};

}  // namespace

void help(Group& group, RankSetup& setup) {
  Helper(group, setup).follow_orders();
}

}  // namespace covey::cluster
