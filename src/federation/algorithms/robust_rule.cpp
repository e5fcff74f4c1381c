// A robust rule in place of the mean. It needs every update whole, on the host.
#include "federation/aggregate/rules.h"
#include "federation/algorithms/table.h"

namespace covey {
namespace {

class RobustRule final : public Algorithm {
 public:
  explicit RobustRule(const Job& job) : spec_(job.server) {}

  AlgorithmTraits traits() const override { return {.reads_updates = true, .allows_programs = true}; }

  void start(const ServerContext& context) override {
    table_.emplace(context.tensors, context.cohort);
    threads_ = context.threads;
  }

  void open_round(ServerRound& /*round*/) override { table_.value().clear(); }

  void combine(const Reply& reply) override {
    table_.value().add(reply.update(), static_cast<float>(reply.report().factor),
                       static_cast<float>(reply.report().scale));
  }

  // Integer tensors still take the mean.
  void server_step(const ServerRound& /*round*/, ServerUpdate& update) override {
    const UpdateTable& table = table_.value();
    update.direction =
        table.as_tensors(spec_.aggregate == "median"         ? median(table, threads_)
                         : spec_.aggregate == "trimmed_mean" ? trimmed_mean(table, spec_.trim, threads_)
                                                             : geometric_median(table, threads_));
  }

 private:
  const ServerSpec& spec_;
  std::optional<UpdateTable> table_;
  int threads_ = 1;
};

}  // namespace

std::unique_ptr<Algorithm> make_robust_rule(const Job& job) {
  return make_part<RobustRule>(job);
}

}  // namespace covey
