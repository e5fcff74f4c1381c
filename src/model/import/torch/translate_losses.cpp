// PyTorch's own loss functions, as a user's loss calls them.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "model/import/torch/call.h"
#include "model/instructions/examples.h"
#include "model/losses.h"

namespace covey::torch {
namespace {

// PyTorch's numbers for `reduction`.
constexpr int kKeep = 0;
constexpr int kMean = 1;

// The mean is over `weights`, if given.
void give_reduced(Call& call, const Traced& losses, const std::optional<Traced>& weights = {}) {
  const int64_t reduction = call.integer("reduction", kMean);
  if (reduction == kKeep) return call.give(losses);
  const Traced total = call.summed(losses, call.all_axes(losses), false, reduction == kMean && !weights);
  if (reduction != kMean || !weights) return call.give(total);
  const Traced divisor = call.summed(*weights, call.all_axes(*weights), false);
  call.give(call.paired(Pairing::Divide, total, {as_divisor(call.graph(), divisor.value)}));
}

Traced scores_by_position(Call& call) {
  const Traced scores = call.self();
  std::vector<int> order(call.rank(scores));
  std::iota(order.begin(), order.end(), 0);
  const auto classes = order.begin() + call.own_axis(order.size() > 1 ? 1 : 0, scores);
  std::rotate(classes, classes + 1, order.end());
  return call.permuted(scores, order);
}

// With an axis for the classes, so that both have the batch in one place.
Traced labels_beside(Call& call, const Traced& scores) {
  const Traced labels = call.tensor("target");
  std::vector<Traced> both{scores, call.with_axis(labels, call.rank(labels))};
  call.align(both);
  return both[1];
}

// For targets that are probabilities.
void translate_soft_cross_entropy(Call& call) {
  const Traced logits = call.self();
  const int axis = call.own_axis(call.rank(logits) > 1 ? 1 : 0, logits);
  const float smoothing = call.number("label_smoothing", 0);
  Traced mass = call.scaled(call.tensor("target"), smoothing - 1,
                            -smoothing / static_cast<float>(call.shape(logits)[axis]));
  if (call.has("weight")) {
    Traced weights = call.tensor("weight");
    for (int later = axis + 1; later < call.rank(logits); ++later) weights = call.with_axis(weights, 1);
    mass = call.times(mass, weights);
  }
  call.ignore({"ignore_index"});
  give_reduced(
      call,
      call.summed(call.times(mass, {softmax(call.graph(), logits.value, axis, true), logits.batch_axis}),
                  {axis}, false));
}

void translate_cross_entropy(Call& call) {
  if (call.facts_of("target").type.is_real()) return translate_soft_cross_entropy(call);
  const Traced logits = scores_by_position(call);
  const int last = call.rank(logits) - 1;
  const LabelRules rules{call.optional_parameter("weight"), call.number("label_smoothing", 0),
                         call.number("ignore_index", -100)};
  const ValueId tallied = label_loss(call.graph(), logits.value,
                                     call.without_axis(labels_beside(call, logits), last).value, rules);
  const auto part = [&](Tallied which) {
    return call.without_axis({slice(call.graph(), tallied, last, which, 1), logits.batch_axis}, last);
  };
  give_reduced(call, part(kLossSum),
               Traced{detach(call.graph(), part(kLossWeight).value), part(kLossWeight).batch_axis});
}

void translate_negative_log_likelihood(Call& call) {
  const Traced scores = scores_by_position(call);
  const int last = call.rank(scores) - 1;
  const Traced given = labels_beside(call, scores);
  const Traced counts = call.paired(Pairing::Unequal, given, call.scalar(call.number("ignore_index", -100)));
  const Traced labels = call.paired(Pairing::KeepIf, given, counts);
  const auto of_label = [&](const Traced& by_class) {
    return Traced{take(call.graph(), by_class.value, last, labels.value), scores.batch_axis};
  };
  Traced weights = counts;
  if (call.has("weight"))
    weights = call.times(counts,
                         of_label(call.times({filled(call.graph(), call.shape(scores), 1), scores.batch_axis},
                                             call.tensor("weight"))));
  const Traced losses =
      call.times(call.paired(Pairing::KeepIf, of_label(scores), counts), call.scaled(weights, -1));
  give_reduced(call, call.without_axis(losses, last), weights);
}

void give_weighted(Call& call, const Traced& losses) {
  give_reduced(call, call.has("weight") ? call.times(losses, call.tensor("weight")) : losses);
}

void translate_binary_with_logits(Call& call) {
  std::vector<Traced> parts{call.self(), call.tensor("target")};
  if (call.has("pos_weight")) parts.push_back(call.tensor("pos_weight"));
  call.align(parts);
  give_weighted(call, {binary_loss(call.graph(), parts[0].value, parts[1].value,
                                   parts.size() > 2 ? std::optional(parts[2].value) : std::nullopt),
                       parts[0].batch_axis});
}

// Of a sigmoid it is taken from the logits, which is more exact.
void translate_binary(Call& call) {
  const Traced chances = call.self();
  std::vector<Traced> parts{
      {reshape(call.graph(), chances.logits.value_or(chances.value), call.shape(chances)),
       chances.batch_axis},
      call.tensor("target")};
  call.align(parts);
  if (chances.logits)
    return give_weighted(
        call, {binary_loss(call.graph(), parts[0].value, parts[1].value, {}), parts[0].batch_axis});
  // PyTorch counts a logarithm as at least -100.
  const auto log_of = [&](const Traced& chance) {
    const Traced is_tiny = call.paired(Pairing::Less, chance, call.scalar(1e-37F));
    return call.chosen(is_tiny, call.scalar(-100),
                       call.curved(call.chosen(is_tiny, call.scalar(1), chance), {Curve::Kind::Log}));
  };
  const Traced of_zero = call.times(log_of(call.scaled(parts[0], -1, 1)), call.scaled(parts[1], 1, -1));
  give_weighted(call, call.plus(of_zero, call.times(log_of(parts[0]), parts[1]), -1));
}

void translate_divergence(Call& call) {
  const Traced target = call.tensor("target");
  if (call.flag("log_target", false)) {
    return give_reduced(
        call, call.times(call.curved(target, {Curve::Kind::Exp}), call.plus(target, call.self(), -1)));
  }
  give_reduced(
      call, call.plus(call.paired(Pairing::TimesLog, target, target), call.times(target, call.self()), -1));
}

void give_by_distance(Call& call, const Curve& curve, float factor = 1) {
  give_reduced(call,
               call.scaled(call.curved(call.plus(call.self(), call.tensor("target"), -1), curve), factor));
}

}  // namespace

Translators loss_translators() {
  return {
      {"cross_entropy_loss", translate_cross_entropy},
      {"nll_loss_nd", translate_negative_log_likelihood},
      {"binary_cross_entropy_with_logits", translate_binary_with_logits},
      {"binary_cross_entropy", translate_binary},
      {"kl_div", translate_divergence},
      {"mse_loss", [](Call& call) { give_by_distance(call, {Curve::Kind::Square}); }},
      {"l1_loss", [](Call& call) { give_by_distance(call, {Curve::Kind::Abs}); }},
      {"smooth_l1_loss",
       [](Call& call) {
         give_by_distance(call, {Curve::Kind::Huber, call.number("beta", 1)});
       }},
      {"huber_loss",
       [](Call& call) {
         give_by_distance(call, {Curve::Kind::Huber, call.number("delta", 1)}, call.number("delta", 1));
       }},
  };
}

}  // namespace covey::torch
