#include "job/local_spec.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "base/log.h"
#include "job/section.h"

namespace covey {
namespace {

ScheduleSpec parse_schedule(const Section& local, int rounds) {
  const Words kinds{"constant", "cosine", "linear", "exponential"};
  ScheduleSpec spec;
  spec.rounds = rounds;
  if (local.has("schedule", Document::Kind::Scalar)) {
    throw local.error("schedule", "expected a map",
                      "write, for example, schedule: {kind: cosine, warmup: 5}");
  }
  const Section schedule = local.section("schedule", {"kind", "warmup", "rounds", "final", "decay", "every"});
  spec.kind = schedule.choice("kind", kinds, spec.kind);
  spec.warmup = schedule.integer("warmup", 0, kLargestCount - 1, 0);
  if (schedule.only_for({"rounds", "final"}, "kind", spec.kind, {"cosine", "linear"})) {
    spec.rounds = schedule.integer("rounds", 1, kLargestCount, rounds);
    spec.final = schedule.number("final", kBelowOne, 0);
    if (spec.warmup >= spec.rounds) {
      throw schedule.error("warmup", fmt::format("leaves none of the {} rounds to decay in", spec.rounds),
                           "shorten it, or use kind: constant");
    }
  }
  if (schedule.only_for({"decay", "every"}, "kind", spec.kind, {"exponential"})) {
    spec.decay = schedule.number("decay", {.low = 0, .high = 1, .low_excluded = true}, 0.99);
    spec.every = schedule.integer("every", 1, kLargestCount, 1);
  }
  return spec;
}

}  // namespace

double ScheduleSpec::factor(int round) const {
  if (round <= warmup) return static_cast<double>(round) / warmup;
  const int done = round - warmup - 1;
  if (kind == "constant") return 1;
  if (kind == "exponential") {
    const int drops = done / every;
    return std::pow(decay, drops);
  }
  const double progress = std::min(1.0, static_cast<double>(done) / (rounds - warmup));
  return final +
         (1 - final) * (kind == "linear" ? 1 - progress : (1 + std::cos(std::numbers::pi * progress)) / 2);
}

LocalSpec LocalSpec::in_round(int round) const {
  LocalSpec spec = *this;
  spec.lr *= schedule.factor(round);
  return spec;
}

LocalSpec parse_local(const Section& job, int rounds) {
  const Section local =
      job.section("local", {"epochs", "steps", "batch", "shuffle", "optimizer", "lr", "momentum",
                            "weight_decay", "prox", "beta1", "beta2", "eps", "clip", "schedule"});
  LocalSpec spec;
  if (!local.has("steps")) {
    spec.epochs = local.integer("epochs", 1, kLargestCount, spec.epochs);
  } else if (local.has("epochs")) {
    throw local.error("steps", "cannot be given together with 'epochs'", "keep one of them");
  } else {
    spec.steps = local.integer("steps", 1, kLargestCount);
  }
  spec.batch = local.integer("batch", 1, kLargestCount, spec.batch);
  spec.shuffle = local.boolean("shuffle", spec.shuffle);
  spec.optimizer = local.choice("optimizer", {"sgd", "adam", "adamw"}, spec.optimizer);
  spec.lr = local.number("lr", kPositive, spec.lr);
  // A job may spell out `momentum: 0`, the default, whatever its optimiser.
  spec.momentum = local.number("momentum", kBelowOne, spec.momentum);
  if (spec.momentum != 0) local.only_for({"momentum"}, "optimizer", spec.optimizer, {"sgd"});
  spec.weight_decay = local.number("weight_decay", kNotNegative, spec.weight_decay);
  spec.prox = local.number("prox", kNotNegative, spec.prox);
  if (local.only_for({"beta1", "beta2", "eps"}, "optimizer", spec.optimizer, {"adam", "adamw"})) {
    spec.beta1 = local.number("beta1", kBelowOne, spec.beta1);
    spec.beta2 = local.number("beta2", kBelowOne, spec.beta2);
    spec.eps = local.number("eps", {.low = 1e-30}, spec.eps);
    if (!local.has("lr")) log::warning("local.lr is 0.1 by default, and Adam usually needs about 0.001");
  }
  if (local.has("clip")) spec.clip = local.number("clip", kPositive, 0);
  if (local.has("schedule")) spec.schedule = parse_schedule(local, rounds);
  return spec;
}

}  // namespace covey
