// Differential privacy for each client (McMahan et al., 2018): a secret cohort, clipped updates, and noise.
#include <bit>
#include <cmath>

#include "base/error.h"
#include "base/portable.h"
#include "federation/algorithms/table.h"
#include "federation/privacy/accountant.h"
#include "federation/privacy/secret_draws.h"
#include "federation/secure/choice.h"

namespace covey {
namespace {

constexpr int kRoundsAccountedSingly = 1024;

// Later rounds are accounted in groups of at most 1 in 256 of their number, each at its last round.
int64_t end_of_group(int round) {
  if (round <= kRoundsAccountedSingly) return round;
  return round_up(int64_t{round}, std::bit_floor(static_cast<uint32_t>(round)) / 256);
}

class ClipStage final : public ReplyStage {
 public:
  explicit ClipStage(const Job& job) : job_(job) {}

  void require_compatible(const AlgorithmTraits& whole) const override {
    if (job_.server.weight_by_examples) {
      throw job_.error("server.weighting",
                       "'examples' would void the privacy guarantee: a large client would move the sum by "
                       "more than the clip",
                       "remove it; under privacy, weighting is uniform");
    }
    if (job_.server.is_robust()) {
      throw job_.error("server.aggregate",
                       fmt::format("'{}' would void the privacy guarantee: the noise is sized for a sum of "
                                   "clipped updates",
                                   job_.server.aggregate),
                       "remove it; privacy.clip already bounds what one client can do");
    }
    if (!whole.allows_privacy) {
      throw job_.error("algorithm",
                       fmt::format("'{}' would void the privacy guarantee: its step depends on more of the "
                                   "clients than the sum of their clipped updates",
                                   job_.algorithm.name),
                       "remove it, or `privacy`");
    }
  }

  void apply(Reply& reply) const override {
    ClientReport& report = reply.report();
    // It is the factor that clips, since that reaches every tensor. Statistics escape the scale.
    const double norm = reply.norm() * std::max(1.0, std::abs(report.scale));
    if (!std::isfinite(norm)) report.fault = "the update's norm is not finite";
    const double clip = reply.request().update_clip;
    report.factor = norm <= clip ? 1 : std::nextafter(static_cast<float>(clip / norm), 0.0F);
    report.addends[kWithinClip] = report.factor == 1 ? 0.5 : -0.5;
  }

 private:
  const Job& job_;
};

class ClientPrivacy final : public Algorithm {
 public:
  explicit ClientPrivacy(const Job& job) : job_(job), spec_(job.privacy.value()) {}

  AlgorithmTraits traits() const override {
    return {.reads_norms = true, .allows_programs = true, .allows_privacy = true, .allows_masking = true};
  }

  void add_reply_stages(ReplyPipeline& pipeline) const override {
    pipeline.add(std::make_unique<ClipStage>(job_));
  }

  void start(const ServerContext& context) override {
    context_ = context;
    setup_ = context.setup.privacy.value();
    rate_ = sampling_rate(job_, context.population);
    is_masked_ = is_masked(job_);
    start_accounting(context.trainer->model());
    update_noise_ = setup_.noise_multiplier;
    if (!spec_.adapts_clip) return;
    // The updates and the count are accounted together, as one Gaussian with the job's multiplier.
    const double count_share = setup_.noise_multiplier / (2 * count_deviation());
    if (count_share >= 1) {
      throw job_.error(
          "privacy.clip",
          fmt::format("'adaptive' needs a cohort above 10 times the noise multiplier, {}, and it is {}",
                      setup_.noise_multiplier, context.cohort),
          "raise cohort, or give the clip as a number");
    }
    update_noise_ /= std::sqrt(1 - count_share * count_share);
  }

  void select(int round, std::vector<int>& cohort) const override {
    cohort = draw_poisson_cohort(context_.population, rate_, setup_.key, round);
  }

  void open_round(ServerRound& round) override {
    // Neither the divisor nor whether there is a step may show how many clients the round had.
    round.fixed_divisor = context_.cohort;
    const double clip = round.request.update_clip =
        spec_.adapts_clip ? adaptive_clip(round.model) : spec_.clip;
    round.request.update_noise = update_noise_ * clip;
    round.request.count_noise = spec_.adapts_clip ? count_deviation() : 0;
    // Noise that comes first needs no room of its own on the device.
    if (!is_masked_) add_noise(round);
  }

  void server_step(const ServerRound& round, ServerUpdate& update) override {
    update.epsilon = epsilon_after(round.number);
    // Masked sites add the noise themselves. A round with no sum must look like any other.
    const bool has_sites_noise = is_masked_ && !round.counted.empty();
    if (is_masked_ && !has_sites_noise) add_noise(round);
    if (!spec_.adapts_clip) return;
    const double excess =
        round.totals.addend(kWithinClip) +
        (has_sites_noise ? 0 : count_deviation() * draw_count_noise(setup_.key, round.number));
    adaptive_clip(round.model) = static_cast<float>(
        std::clamp(round.request.update_clip * std::exp(-kClipRate * excess / context_.cohort), 1e-12, 1e12));
  }

 private:
  // This and the count's noise are those of Andrew et al. (2021).
  static constexpr double kClipRate = 0.2;
  double count_deviation() const { return context_.cohort / 20.0; }

  void add_noise(const ServerRound& round) const {
    round.model.start_sum([&](std::span<float> noise) {
      draw_noise(noise, round.request.update_noise, setup_.key, round.number, context_.threads);
    });
  }

  // A run that has once masked is accounted so throughout, however it is resumed.
  void start_accounting(GlobalModel& model) {
    const double now = pivotal_chance(job_, context_.population);
    const bool was_pivotal = model.server_state().find("privacy/pivotal") != nullptr;
    double chance = 0;
    if (now > 0 || was_pivotal) {
      float& kept = server_values(model, "privacy/", {"pivotal", {1}})[0];
      chance = kept = std::max(kept, static_cast<float>(now));
    }
    accountant_.emplace(SampledGaussian{setup_.noise_multiplier, rate_, chance}, spec_.delta);
    if (chance == 0 || !spec_.epsilon || accountant_->epsilon(job_.rounds) <= *spec_.epsilon) return;
    throw job_.error("privacy.epsilon",
                     "this run's noise was sized for clear rounds, and masked ones spend more",
                     "resume it with --set secure=false");
  }

  float& adaptive_clip(GlobalModel& model) const {
    float& clip = server_values(model, "privacy/", {"clip", {1}})[0];
    if (clip == 0) clip = static_cast<float>(spec_.clip);
    return clip;
  }

  double epsilon_after(int round) {
    const auto rounds = static_cast<int>(std::min<int64_t>(end_of_group(round), job_.rounds));
    if (rounds != accounted_rounds_) epsilon_ = accountant_.value().epsilon(rounds);
    accounted_rounds_ = rounds;
    return epsilon_;
  }

  const Job& job_;
  const PrivacySpec& spec_;
  ServerContext context_;
  PrivateSetup setup_;
  bool is_masked_ = false;
  double rate_ = 0;
  double update_noise_ = 0;  // over the clip
  std::optional<Accountant> accountant_;
  int accounted_rounds_ = 0;
  double epsilon_ = 0;
};

}  // namespace

std::unique_ptr<Algorithm> make_client_privacy(const Job& job) {
  return make_part<ClientPrivacy>(job);
}

}  // namespace covey
