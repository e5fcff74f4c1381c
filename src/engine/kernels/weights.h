#pragma once

#include "engine/kernels/grid_point.h"

namespace covey {

// PyTorch's Adam and AdamW. Returns the new weight.
template <class V>
COVEY_PORTABLE V adam_step(const Slot& slot, V gradient, V weight, V& mean, V& variance) {
  const AdamRule& adam = slot.adam;
  const float decay = slot.rule.weight_decay;
  if (adam.decoupled) {
    weight = weight - weight * (slot.rule.lr * decay);
  } else {
    gradient = gradient + weight * decay;
  }
  mean = mean + (gradient - mean) * adam.mean_rate;
  variance = variance + (gradient * gradient - variance) * adam.variance_rate;
  return weight -
         mean * (slot.rule.lr / adam.mean_mass) / (root_of(variance / adam.variance_mass) + adam.epsilon);
}

template <class V, class Subgroup>
COVEY_PORTABLE void compute(const Blend& op, const GridPoint& at, Subgroup /*subgroup*/) {
  const int own = at.x * kAlignedFloats + at.channel;
  V sum{};
  COVEY_WHOLE_LOOP
  for (int term = 0; term < Blend::kMostTerms; ++term) {
    const float number = op.terms[term].base != nullptr ? op.numbers.base[op.places[term]] : 0;
    if (number == 0) continue;
    V value = read<V>(op.terms[term], own);
    if (term == 0 && op.origin.base != nullptr) value = value - read<V>(op.origin, own);
    sum = sum + value * number;
  }
  write(op.out.base + own, sum);
}

// The pull is a term of the loss, so it is clipped with the rest. Weight decay comes after.
template <class V, class Subgroup>
COVEY_PORTABLE void compute(const Descend& op, const GridPoint& at, Subgroup /*subgroup*/) {
  const Slot& slot = *at.slot;
  const int own = at.x * kAlignedFloats + at.channel;
  const V weight = read<V>(op.local, own);
  V gradient = read<V>(op.gradient, own);
  if (slot.rule.pull != 0) gradient = gradient + (weight - read<V>(op.global, own)) * slot.rule.pull;
  if (slot.clip != 0) gradient = gradient * smaller(1.0F, slot.clip / (slot.norm + 1e-6F));
  V velocity = read_or<V>(op.velocity, own, 0);
  if (op.variance.base == nullptr) {
    write(op.local.base + own, sgd_step(slot.rule, gradient, weight, weight, velocity));
  } else {
    V variance = read<V>(op.variance, own);
    write(op.local.base + own, adam_step(slot, gradient, weight, velocity, variance));
    write(op.variance.base + own, variance);
  }
  if (op.velocity.base != nullptr) write(op.velocity.base + own, velocity);
}

template <class V, class Subgroup>
COVEY_PORTABLE void compute(const PartSquares& op, const GridPoint& at, Subgroup subgroup) {
  const int first = at.x * PartSquares::kDepth;
  const int lines = smaller(op.count / kAlignedFloats - first, int{PartSquares::kDepth});
  const float pull = op.gradient.base == nullptr ? 1 : op.local.base != nullptr ? at.slot->rule.pull : 0;
  V squares{};
  for (int line = subgroup.member; line < lines; line += subgroup.size) {
    const int own = (first + line) * kAlignedFloats + at.channel;
    V term = read_or<V>(op.gradient, own, 0);
    if (pull != 0) term = term + (read<V>(op.local, own) - read<V>(op.global, own)) * pull;
    squares = squares + term * term;
  }
  squares = subgroup.sum(squares);
  if (subgroup.leads()) write(op.parts.base + (at.x * kAlignedFloats + at.channel), squares);
}

template <class V, class Subgroup>
COVEY_PORTABLE void compute(const FinishNorm& op, const GridPoint& at, Subgroup subgroup) {
  double squares = 0;
  for (int part = subgroup.member; part < op.count; part += subgroup.size) squares += op.parts.base[part];
  const float total = subgroup.sum(static_cast<float>(squares));
  if (subgroup.leads()) at.slot->norm = sqrtf(total);
}

}  // namespace covey
