#include "job/local_spec.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "base/log.h"
#include "job/section.h"

namespace covey {
namespace {

ScheduleSpec parse_schedule(const Section& local, int rounds) {
  ScheduleSpec spec;
  spec.rounds = rounds;
  if (local.has("schedule", Document::Kind::Scalar)) {
    throw local.error("schedule", "expected a map",
                      "write, for example, schedule: {kind: cosine, warmup: 5}");
  }
  const Section schedule = local.section("schedule");
  spec.kind = schedule.choice("kind");
  spec.warmup = schedule.integer("warmup");
  if (schedule.only_for({"rounds", "final"}, "kind", spec.kind, {"cosine", "linear"})) {
    spec.rounds = schedule.integer("rounds", rounds);
    spec.final = schedule.number("final");
    if (spec.warmup >= spec.rounds) {
      throw schedule.error("warmup", fmt::format("leaves none of the {} rounds to decay in", spec.rounds),
                           "shorten it, or use kind: constant");
    }
  }
  if (schedule.only_for({"decay", "every"}, "kind", spec.kind, {"exponential"})) {
    spec.decay = schedule.number("decay");
    spec.every = schedule.integer("every");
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
  const Section local = job.section("local");
  LocalSpec spec;
  if (!local.has("steps")) {
    spec.epochs = local.integer("epochs");
  } else if (local.has("epochs")) {
    throw local.error("steps", "cannot be given together with 'epochs'", "keep one of them");
  } else {
    spec.steps = local.integer("steps");
  }
  spec.batch = local.integer("batch");
  spec.shuffle = local.boolean("shuffle");
  spec.optimizer = local.choice("optimizer");
  spec.lr = local.number("lr");
  // A job may spell out `momentum: 0`, the default, whatever its optimiser.
  spec.momentum = local.number("momentum");
  if (spec.momentum != 0) local.only_for({"momentum"}, "optimizer", spec.optimizer, {"sgd"});
  spec.weight_decay = local.number("weight_decay");
  spec.prox = local.number("prox");
  if (local.only_for({"beta1", "beta2", "eps"}, "optimizer", spec.optimizer, {"adam", "adamw"})) {
    spec.beta1 = local.number("beta1");
    spec.beta2 = local.number("beta2");
    spec.eps = local.number("eps");
    if (!local.has("lr")) log::warning("local.lr is 0.1 by default, and Adam usually needs about 0.001");
  }
  if (local.has("clip")) spec.clip = local.number("clip");
  if (local.has("schedule")) spec.schedule = parse_schedule(local, rounds);
  return spec;
}

}  // namespace covey
