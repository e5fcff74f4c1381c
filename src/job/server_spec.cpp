#include "job/server_spec.h"

#include <algorithm>

#include "base/log.h"
#include "base/text.h"
#include "job/section.h"
#include "job/trainer_spec.h"

namespace covey {
namespace {

// As Andrew et al. start it.
constexpr double kFirstAdaptiveClip = 0.1;

void parse_optimizer(const Section& server, ServerSpec& spec) {
  spec.optimizer = server.choice("optimizer");
  const auto only_for = [&](const Words& keys, const Words& optimizers) {
    return server.only_for(keys, "optimizer", spec.optimizer, optimizers);
  };
  spec.lr = server.number("lr");
  // A job may spell out `momentum: 0`, the default, whatever its optimiser.
  spec.momentum = server.number("momentum");
  if (spec.momentum != 0) only_for({"momentum"}, {"sgd"});
  if (only_for({"beta1", "tau", "v0"}, {"adam", "yogi", "adagrad"})) {
    spec.beta1 = server.number("beta1", spec.optimizer == "adagrad" ? std::optional(0.0) : std::nullopt);
    spec.tau = server.number("tau");
    spec.v0 = server.number("v0", spec.tau * spec.tau);
    if (!server.has("lr")) {
      log::warning(
          fmt::format("server.lr is 1 by default, and {} usually needs 0.001 to 0.1", spec.optimizer));
    }
  }
  if (only_for({"beta2", "bias_correction"}, {"adam", "yogi"})) {
    spec.beta2 = server.number("beta2");
    spec.bias_correction = server.boolean("bias_correction");
  }
}

void parse_combining(const Section& server, bool is_private, bool owns_loop, ServerSpec& spec) {
  spec.weight_by_examples = server.choice("weighting", is_private || owns_loop ? std::optional("uniform")
                                                                               : std::nullopt) == "examples";
  spec.aggregate = server.choice("aggregate");
  if (server.only_for({"trim"}, "aggregate", spec.aggregate, {"trimmed_mean"})) {
    spec.trim = server.number("trim");
  }
  if (server.only_for({"faulty"}, "aggregate", spec.aggregate, {"krum", "multi_krum"})) {
    spec.faulty = static_cast<int>(server.integer("faulty"));
  }
  if (owns_loop && spec.weight_by_examples) {
    throw server.error("weighting",
                       "'examples' cannot be had under api: swarm, whose scripts do not count them",
                       "remove it, and give each peer a `weight` in its site file, or a nodeWeightage");
  }
}

}  // namespace

std::optional<PrivacySpec> parse_privacy(const Section& job) {
  if (!job.has("privacy")) return std::nullopt;
  const Section privacy = job.section("privacy");
  PrivacySpec spec;
  spec.origin = job.find("privacy")->origin;
  spec.is_for_examples = privacy.choice("unit") == "example";
  spec.adapts_clip = privacy.has("clip") && lower_case(privacy.find("clip")->text) == "adaptive";
  if (spec.adapts_clip) privacy.choice("clip");
  spec.clip = spec.adapts_clip ? kFirstAdaptiveClip : privacy.number("clip");
  if (spec.adapts_clip && spec.is_for_examples) {
    throw privacy.error("clip", "'adaptive' follows the norms of whole updates, and is for unit: client",
                        "give a number, such as 1");
  }
  if (!privacy.has("epsilon")) {
    spec.noise_multiplier = privacy.number("noise_multiplier");
  } else if (privacy.has("noise_multiplier")) {
    throw privacy.error("epsilon", "cannot be given together with 'noise_multiplier'",
                        "keep one of them; Covey works out the other");
  } else {
    spec.epsilon = privacy.number("epsilon");
  }
  spec.delta = privacy.number("delta");
  return spec;
}

ServerSpec parse_server(const Section& job, bool is_private, const TrainerSpec* program) {
  const Section server = job.section("server");
  ServerSpec spec;
  parse_optimizer(server, spec);
  spec.screens = server.boolean("screen");
  parse_combining(server, is_private, program != nullptr && program->owns_loop(), spec);
  if (program != nullptr) {
    spec.buffers = server.texts("buffers");
  } else if (server.has("buffers")) {
    throw server.error("buffers", "is for a `trainer` program; the native engine knows its model's buffers",
                       "remove it");
  }
  spec.states_buffers = !std::ranges::equal(spec.buffers, server.row("buffers").fallback.value.children, {},
                                            {}, &Document::text);
  return spec;
}

}  // namespace covey
