// Scaled dot-product attention, on arrays [example][position][head][channel]. The scores are never stored.
#pragma once

#include "model/instructions/grid.h"

namespace covey {

struct AttentionMask {
  Ref ref;                  // optional
  bool is_boolean = false;  // then 0 hides a key; otherwise it is added to the score
  int row = 0;              // this and the next three are strides, and may be 0
  int head = 0;
  int query = 0;
  int key = 0;
};

// What both directions read. A query that sees no key gives zeros, as in PyTorch.
struct AttentionInputs {
  int heads = 1;
  int queries = 1;
  int keys = 1;
  int channels = 1;
  int value_channels = 1;
  float scale = 1;
  bool is_causal = false;
  float dropout = 0;  // of the probabilities, which count as stored in [example][head][query][key]
  int ordinal = 0;
  Ref query = {};
  Ref key = {};
  Ref value = {};
  AttentionMask mask = {};
};

struct Attention : ByLine {
  static constexpr const char* kName = "attention";

  AttentionInputs in;
  Ref out;
  Ref softmax;  // for each head and query: the largest score, and 1 over the sum of the exponentials

  Grid grid() const { return {per_row(), in.heads, in.queries, 1, in.channels}; }
  COVEY_READS(in.query, in.key, in.value, in.mask.ref)
  COVEY_WRITES(out, softmax)
};

struct AttentionGradient : ByLine {
  static constexpr const char* kName = "attention_gradient";

  AttentionInputs in;
  Ref result;
  Ref softmax;
  Ref gradient;
  Ref of_query;
  Ref of_key;
  Ref of_value;

  // A point for each query, and then one for each key.
  Grid grid() const { return {per_row(), in.heads, in.queries + in.keys, 1, in.channels}; }
  COVEY_READS(in.query, in.key, in.value, in.mask.ref, result, softmax, gradient)
  COVEY_WRITES(of_query, of_key, of_value)
};

}  // namespace covey
