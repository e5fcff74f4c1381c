// Whole rounds split over ranks that are threads, each with an engine of its own on the CPU.
#include <deque>
#include <thread>

#include "cluster/distributed_trainer.h"
#include "cluster/threads.h"
#include "engine/cpu/cpu_device.h"
#include "federation/server.h"
#include "support/trial.h"

namespace covey::cluster {
namespace {

using testing::Trial;

class CpuRank final : public RankSetup {
 public:
  CpuRank(const Trial& trial, const Job& job) : trial_(trial), job_(job) {}

  RankResources survey(const std::vector<std::string>& /*labels*/) override { return {"host", 0, 1, {}}; }
  void load() override {}
  RankTerms terms() const override { return {}; }
  const Job& job(int /*run*/) const override { return job_; }

  Engine& open(const DeviceAssignment& /*assigned*/, Share share, int parallel,
               const std::string& /*tuning*/) override {
    const AlgorithmTraits traits = make_algorithm(job_)->traits();
    const EngineOptions options{.local = job_.local,
                                .cohort = trial_.dataset.clients.count(),
                                .parallel = parallel,
                                .wants_norms = traits.reads_norms,
                                .wants_updates = traits.reads_updates,
                                .pulls = true,
                                .side_sums = traits.side_sums,
                                .rule = client_rule_of(*make_algorithm(job_)),
                                .share = share};
    engine_ = std::make_shared<Engine>(*device_, trial_.graph, trial_.dataset, std::vector{options});
    return *engine_;
  }

  const std::shared_ptr<Engine>& engine() const { return engine_; }

 private:
  const Trial& trial_;
  const Job& job_;
  std::unique_ptr<Device> device_ = cpu::open_device();
  std::shared_ptr<Engine> engine_;
};

// The last weights, and then their test loss.
std::vector<double> train_over(int count, const Job& job) {
  const Trial trial({{6}, {testing::linear_layer("a", 5), testing::linear_layer("b", 3)}}, {9, 1, 3, 4, 2});
  const std::vector<std::unique_ptr<Group>> groups = connect_threads(count);
  std::deque<CpuRank> ranks;
  std::vector<std::jthread> helpers;
  for (int rank = 0; rank < count; ++rank) {
    CpuRank& own = ranks.emplace_back(trial, job);
    if (rank > 0) helpers.emplace_back([&own, &group = *groups[rank]] { help(group, own); });
  }
  Coordinator coordinator(*groups.front());
  ranks.front().open(coordinator.survey({""}, ranks.front().survey({})), {0, count}, 1, "");
  coordinator.open(1, "", {});
  DistributedTrainer trainer(ranks.front().engine(), 0, coordinator);
  trainer.model().restore({trial.start});

  ServerSetup setup;
  if (job.privacy) setup.privacy = {0.01, {1, 2, 3}};
  Server server(job, trainer, setup, 1);
  for (int round = 1; round <= job.rounds; ++round) {
    trainer.train(server.open_round(round), [&](Updates& updates) { server.take(updates); });
    EXPECT_TRUE(server.step());
  }
  std::vector<double> outcome;
  for (const auto& tensor : testing::to_weights(trainer.model().fetch_weights())) {
    outcome.insert(outcome.end(), tensor.second.begin(), tensor.second.end());
  }
  outcome.push_back(trainer.evaluate().test.value().loss());
  return outcome;
}

TEST(Coordinator, AnyNumberOfRanksTrainsTheSameModel) {
  std::vector<Job> jobs(7);
  jobs[1].algorithm.name = "fednova";
  jobs[2].server.aggregate = "median";
  jobs[3].server.weight_by_examples = false;
  jobs[3].privacy = {.clip = 0.05};
  jobs[4].algorithm = {"scaffold"};
  jobs[5].algorithm = {"feddyn", {{"alpha", 0.1}}};
  jobs[6].algorithm = {"ditto", {{"pull", 0.1}}};
  jobs[4].cohort = jobs[5].cohort = jobs[6].cohort = 3;
  for (Job& job : jobs) {
    job.rounds = 3;
    job.local = {.batch = 2, .lr = 0.05, .prox = 0.5};
    const std::vector<double> whole = train_over(1, job);
    for (const int count : {2, 3, 7}) {
      EXPECT_LT(testing::relative_error(train_over(count, job), whole), 1e-6)
          << "job " << &job - jobs.data() << ", " << count << " ranks";
    }
  }
}

}  // namespace
}  // namespace covey::cluster
