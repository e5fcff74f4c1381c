#pragma once

#include "engine/kernels/grid_point.h"

namespace covey {

// The target is a mass on each class: the label's own, and with smoothing an even share of every class's
// weight.
template <class V, class Subgroup>
COVEY_PORTABLE void compute(const LabelLoss& op, const GridPoint& at, Subgroup subgroup) {
  const int place = at.image * op.positions + at.x;
  const float* logits = op.logits.base + place * op.classes;
  const float given = op.labels.base[place];
  const bool is_class = given >= 0 && given < static_cast<float>(op.classes) && given == truncf(given);
  const bool counts = is_class && given != op.ignored;
  const int label = counts ? static_cast<int>(given) : 0;
  // Every member must reach each sum, so a label that does not count has sums of no terms.
  const int classes = counts ? op.classes : 0;
  const int smoothed = op.smoothing > 0 ? classes : 0;
  const float share = op.smoothing / static_cast<float>(op.classes);
  const auto weight_of = [&](int c) { return read_or<float>(op.weights, c, 1); };
  const float own = (1 - op.smoothing) * weight_of(label);
  const float mass = own + share * sum_of(smoothed, subgroup, weight_of);
  const float best = largest_of(logits, classes, subgroup);

  if (op.gradient.base != nullptr) {
    float* out = op.out.base + place * op.classes;
    for (int c = subgroup.member; c < op.classes; c += subgroup.size)
      out[c] = counts ? exp_of(logits[c] - best) : 0;
    const float total = sum_of(classes, subgroup, [&](int c) { return out[c]; });
    const float gradient = op.gradient.base[place * kTalliedCount + kLossSum];
    const float factor = gradient * mass / total;
    for (int c = subgroup.member; c < classes; c += subgroup.size)
      out[c] = out[c] * factor - (c == label ? gradient * own : 0);
    for (int c = subgroup.member; c < smoothed; c += subgroup.size) out[c] -= gradient * share * weight_of(c);
    return;
  }
  const float total = sum_of(classes, subgroup, [&](int c) { return exp_of(logits[c] - best); });
  const float spread = sum_of(smoothed, subgroup, [&](int c) { return weight_of(c) * (best - logits[c]); });
  const bool is_best = counts && logits[label] == best;
  const float earlier =
      sum_of(is_best ? label : 0, subgroup, [&](int c) { return logits[c] == best ? 1.0F : 0.0F; });
  if (!subgroup.leads()) return;
  if (!is_class && given != op.ignored) at.slot->stray_index = true;
  float* out = op.out.base + place * kTalliedCount;
  out[kLossSum] = counts ? mass * logf(total) + own * (best - logits[label]) + share * spread : 0;
  out[kLossWeight] = counts ? weight_of(label) : 0;
  out[kHits] = is_best && earlier == 0 ? 1 : 0;
  out[kJudged] = counts ? 1 : 0;
}

template <class V, class Subgroup>
COVEY_PORTABLE void compute(const AddTallies& op, const GridPoint& at, Subgroup /*subgroup*/) {
  const float* tallies = op.tallies.base;
  Slot& slot = *at.slot;
  slot.loss_sum += tallies[kLossSum];
  slot.weight_surplus += static_cast<double>(tallies[kLossWeight]) - slot.rows;
  slot.correct += static_cast<int64_t>(tallies[kHits]);
  slot.judged += static_cast<int64_t>(tallies[kJudged]);
}

}  // namespace covey
