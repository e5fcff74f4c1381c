// FedBuff (Nguyen et al., 2022). The trainer hands over the first updates that come, and an old one counts
// for less.
#include <cmath>

#include "federation/algorithms/table.h"

namespace covey {
namespace {

class StalenessStage final : public ReplyStage {
 public:
  explicit StalenessStage(const Job& job) : job_(job) {}

  void require_compatible(const AlgorithmTraits& /*whole*/) const override {
    const char* other = job_.is_private()                             ? "privacy"
                        : job_.server.is_robust()                     ? "server.aggregate"
                        : job_.algorithm.name != AlgorithmSpec().name ? "algorithm"
                        : !job_.model.personal.empty()                ? "personal"
                        : job_.compression.top > 0                    ? "compress.top"
                                                                      : nullptr;
    if (other == nullptr) return;
    throw job_.error(
        "round.buffer",
        fmt::format("cannot be had with `{}`, which needs a round's updates to start from one model", other),
        "remove one of the two");
  }

  void apply(Reply& reply) const override {
    reply.report().scale *= std::pow(1 + reply.report().staleness, -job_.round.staleness);
  }

 private:
  const Job& job_;
};

class FedBuff final : public Algorithm {
 public:
  explicit FedBuff(const Job& job) : job_(job) {}

  // The stage refuses privacy itself, with the better reason.
  AlgorithmTraits traits() const override { return {.allows_programs = true, .allows_privacy = true}; }

  void add_reply_stages(ReplyPipeline& pipeline) const override {
    pipeline.add(std::make_unique<StalenessStage>(job_));
  }

 private:
  const Job& job_;
};

}  // namespace

std::unique_ptr<Algorithm> make_fedbuff(const Job& job) {
  return make_part<FedBuff>(job);
}

}  // namespace covey
