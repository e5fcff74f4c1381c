// A robust rule in place of the mean. It needs every update whole, on the host.
#include "base/log.h"
#include "federation/aggregate/rules.h"
#include "federation/algorithms/table.h"

namespace covey {
namespace {

class RobustRule final : public Algorithm {
 public:
  explicit RobustRule(const Job& job) : job_(job), spec_(job.server) {}

  AlgorithmTraits traits() const override { return {.reads_updates = true, .allows_programs = true}; }

  void start(const ServerContext& context) override {
    if (are_too_few(context.cohort)) {
      throw job_.error(
          "server.aggregate",
          fmt::format("{} with faulty: {} needs {} clients a round, and there are {}", spec_.aggregate,
                      spec_.faulty, 2 * int64_t{spec_.faulty} + 3, context.cohort),
          "lower server.faulty, raise cohort, or use aggregate: median");
    }
    table_.emplace(context.tensors, context.cohort);
    threads_ = context.threads;
  }

  void open_round(ServerRound& /*round*/) override { table_.value().clear(); }

  void combine(const Reply& reply) override {
    table_.value().add(reply.update(), static_cast<float>(reply.report().factor),
                       static_cast<float>(reply.report().scale));
  }

  // Integer tensors still take the mean.
  void server_step(const ServerRound& round, ServerUpdate& update) override {
    if (const int count = table_.value().rows(); are_too_few(count)) {
      log::warning(
          fmt::format("round {} has {} updates, too few for {} with faulty: {}, so it takes their median",
                      round.number, count, spec_.aggregate, spec_.faulty));
    }
    update.direction = table_.value().as_tensors(combined(table_.value()));
  }

 private:
  bool are_too_few(int updates) const {
    return spec_.aggregate.ends_with("krum") && updates < 2 * int64_t{spec_.faulty} + 3;
  }

  std::vector<float> combined(const UpdateTable& table) const {
    if (spec_.aggregate == "median" || are_too_few(table.rows())) return median(table, threads_);
    if (spec_.aggregate == "trimmed_mean") return trimmed_mean(table, spec_.trim, threads_);
    if (spec_.aggregate == "geometric_median") return geometric_median(table, threads_);
    return krum(table, spec_.faulty, spec_.aggregate == "krum" ? 1 : table.rows() - spec_.faulty, threads_);
  }

  const Job& job_;
  const ServerSpec& spec_;
  std::optional<UpdateTable> table_;
  int threads_ = 1;
};

}  // namespace

std::unique_ptr<Algorithm> make_robust_rule(const Job& job) {
  return make_part<RobustRule>(job);
}

}  // namespace covey
