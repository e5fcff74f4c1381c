// FedAvg (McMahan et al., 2017): a uniform cohort, and a step along the weighted mean of its updates.
#include <cmath>

#include "base/error.h"
#include "federation/algorithms/table.h"
#include "federation/sampling.h"

namespace covey {
namespace {

// For updates that were made outside this process.
class CheckStage final : public ReplyStage {
 public:
  explicit CheckStage(const Job& job) : job_(job) {}

  void apply(Reply& reply) const override {
    ClientReport& report = reply.report();
    const LocalSpec& local = reply.request().local;
    const double most_steps =
        local.steps != 0 ? local.steps
                         : local.epochs * std::ceil(static_cast<double>(report.examples) / local.batch);
    if (static_cast<double>(report.steps) > most_steps) {
      report.fault = fmt::format("it claims {} steps, and the job allows it {}", report.steps, most_steps);
      report.remedy = "check that the site and the server run the same Covey";
    } else if (!job_.privacy) {
      // For the log and for screening.
      report.norm = reply.norm();
    }
  }

 private:
  const Job& job_;
};

class WeighStage final : public ReplyStage {
 public:
  explicit WeighStage(const Job& job) : by_examples_(job.server.weight_by_examples) {}

  void apply(Reply& reply) const override {
    ClientReport& report = reply.report();
    report.factor =
        static_cast<float>(report.weight * (by_examples_ ? static_cast<double>(report.examples) : 1));
  }

 private:
  bool by_examples_;
};

class FedAvg final : public Algorithm {
 public:
  explicit FedAvg(const Job& job) : job_(job) {}

  AlgorithmTraits traits() const override {
    return {.reads_norms = is_checked(),
            .allows_programs = true,
            .allows_privacy = true,
            .allows_forecast = true,
            .allows_masking = true};
  }

  void add_reply_stages(ReplyPipeline& pipeline) const override {
    if (is_checked()) pipeline.add(std::make_unique<CheckStage>(job_));
    pipeline.add(std::make_unique<WeighStage>(job_));
  }

  void start(const ServerContext& context) override {
    population_ = context.population;
    cohort_ = context.cohort;
  }

  void select(int round, std::vector<int>& cohort) const override {
    cohort = cohort_of_round(job_.seed, round, population_, cohort_);
  }

 private:
  bool is_checked() const { return job_.trainer || job_.has_sites(); }

  const Job& job_;
  int population_ = 0;
  int cohort_ = 0;
};

}  // namespace

NamedAlgorithm fedavg() {
  return {{"fedavg", "Steps along the weighted mean of the clients' updates."}, make_part<FedAvg>};
}

}  // namespace covey
