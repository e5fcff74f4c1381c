// Attention in fp32. A subgroup takes one query, or one key, through all of the others; each of its members
// keeps some of the channels. Every point takes the same turns, since a warp's shuffles need them all.
#pragma once

#include "engine/cuda/kernels/grid.cuh"
#include "engine/kernels/attention.h"

namespace covey {

COVEY_PORTABLE float kept_share(const AttentionHead& head, const Slot& slot, int query, int key) {
  if (head.in.dropout == 0) return 1;
  const int64_t element = head.element(query, key);
  const RandomBlock draws = dropout_draws(slot, head.in.ordinal, static_cast<int>(element / 4));
  const int word = static_cast<int>(element % 4);
  return dropout_factor(word == 0   ? draws.words[0]
                        : word == 1 ? draws.words[1]
                        : word == 2 ? draws.words[2]
                                    : draws.words[3],
                        head.in.dropout);
}

template <class Subgroup>
COVEY_PORTABLE float score_of(const AttentionHead& head, int query, int key, Subgroup subgroup) {
  const float* queries = head.in.query.base + head.query(query);
  const float* keys = head.in.key.base + head.key(key);
  return head.score(sum_of(head.in.channels, subgroup, [&](int c) { return queries[c] * keys[c]; }), query,
                    key);
}

// The sums are rescaled whenever a larger score comes.
template <class V, class Subgroup>
COVEY_PORTABLE void compute(const Attention& op, const GridPoint& at, Subgroup subgroup) {
  const AttentionInputs& in = op.in;
  const AttentionHead head{in, at.image, at.y};
  float* out = op.out.base + head.result(at.x);
  for (int c = subgroup.member; c < in.value_channels; c += subgroup.size) out[c] = 0;
  float best = -HUGE_VALF;
  float total = 0;
  for (int key = 0; key < in.keys; ++key) {
    const float score = score_of(head, at.x, key, subgroup);
    if (score == -HUGE_VALF) continue;
    const float shrink = score > best ? exp_of(best - score) : 1;
    best = larger(best, score);
    const float weight = exp_of(score - best);
    total = total * shrink + weight;
    const float kept = weight * kept_share(head, *at.slot, at.x, key);
    const float* value = in.value.base + head.value(key);
    for (int c = subgroup.member; c < in.value_channels; c += subgroup.size)
      out[c] = out[c] * shrink + kept * value[c];
  }
  const float scale = total == 0 ? 0 : 1 / total;
  for (int c = subgroup.member; c < in.value_channels; c += subgroup.size) out[c] *= scale;
  if (!subgroup.leads()) return;
  op.softmax.base[2 * head.line(at.x)] = total == 0 ? 0 : best;
  op.softmax.base[2 * head.line(at.x) + 1] = scale;
}

template <class V, class Subgroup>
COVEY_PORTABLE void compute(const AttentionGradient& op, const GridPoint& at, Subgroup subgroup) {
  const AttentionInputs& in = op.in;
  const AttentionHead head{in, at.image, at.y};
  const bool is_query = at.x < in.queries;
  const int own = is_query ? at.x : at.x - in.queries;
  const int others = is_query ? in.keys : in.queries;
  const int value_channels = is_query ? 0 : in.value_channels;
  float* of_own = is_query ? op.of_query.base + head.query(own) : op.of_key.base + head.key(own);
  float* of_value = op.of_value.base + head.value(is_query ? 0 : own);
  for (int c = subgroup.member; c < in.channels; c += subgroup.size) of_own[c] = 0;
  for (int c = subgroup.member; c < value_channels; c += subgroup.size) of_value[c] = 0;
  for (int turn = 0; turn < larger(in.queries, in.keys); ++turn) {
    const int query = is_query ? own : smaller(turn, others - 1);
    const int key = is_query ? smaller(turn, others - 1) : own;
    const float* softmax = op.softmax.base + 2 * head.line(query);
    const float chance = exp_of(score_of(head, query, key, subgroup) - softmax[0]) * softmax[1];
    const float kept = kept_share(head, *at.slot, query, key);
    const float* gradient = op.gradient.base + head.result(query);
    const float* result = op.result.base + head.result(query);
    const float* value = in.value.base + head.value(key);
    const float gain = sum_of(in.value_channels, subgroup,
                              [&](int c) { return gradient[c] * (kept * value[c] - result[c]); });
    if (turn >= others || chance == 0) continue;
    const float* other = is_query ? in.key.base + head.key(key) : in.query.base + head.query(query);
    for (int c = subgroup.member; c < in.channels; c += subgroup.size)
      of_own[c] += chance * gain * in.scale * other[c];
    for (int c = subgroup.member; c < value_channels; c += subgroup.size)
      of_value[c] += chance * kept * gradient[c];
  }
}

namespace cuda {

COVEY_GRID_KERNEL(attention, Attention)
COVEY_GRID_KERNEL(attention_gradient, AttentionGradient)

}  // namespace cuda
}  // namespace covey
