// What both back ends' attention shares. The op's Refs point at the client's own data.
#pragma once

#include "engine/scalar_rules.h"

namespace covey {

// One head of one example.
struct AttentionHead {
  const AttentionInputs& in;
  int row;
  int head;

  COVEY_PORTABLE int offset(int positions, int channels, int position) const {
    return ((row * positions + position) * in.heads + head) * channels;
  }
  COVEY_PORTABLE int query(int position) const { return offset(in.queries, in.channels, position); }
  COVEY_PORTABLE int key(int position) const { return offset(in.keys, in.channels, position); }
  COVEY_PORTABLE int value(int position) const { return offset(in.keys, in.value_channels, position); }
  COVEY_PORTABLE int result(int position) const { return offset(in.queries, in.value_channels, position); }

  // A query's place in the batch.
  COVEY_PORTABLE int line(int position) const { return (row * in.heads + head) * in.queries + position; }

  COVEY_PORTABLE float score(float product, int position, int seen) const {
    const AttentionMask& mask = in.mask;
    const float scaled = in.is_causal && seen > position ? -HUGE_VALF : product * in.scale;
    if (mask.ref.base == nullptr) return scaled;
    const float entry =
        mask.ref.base[row * mask.row + head * mask.head + position * mask.query + seen * mask.key];
    return !mask.is_boolean ? scaled + entry : entry != 0 ? scaled : -HUGE_VALF;
  }

  // Its place among the probabilities that dropout draws for.
  COVEY_PORTABLE int64_t element(int position, int seen) const {
    return int64_t{line(position)} * in.keys + seen;
  }
};

}  // namespace covey
