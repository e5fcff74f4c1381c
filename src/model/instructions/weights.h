// Instructions on a client's weights as one array. Counts of weights are multiples of kAlignedFloats.
#pragma once

#include <cstdint>

#include "model/instructions/grid.h"

namespace covey {

// Buffers start on a cache line, which also suits a GPU's widest loads.
constexpr int kAlignedFloats = 32;

// Gives the client its copy of the weights and a fresh optimiser.
struct StartClient {
  static constexpr const char* kName = "start_client";

  Ref global;
  Ref local;
  Ref velocity;  // optional, as is the variance
  Ref variance;
  int64_t count = 0;

  COVEY_READS(global)
  COVEY_WRITES(local, velocity, variance)
};

// The first of a client's numbers. A `Blend` names each by its place among floats.
struct ClientNumbers {
  enum Place : int { kOne, kPull, kIsOwn, kIsGlobal, kPlaces };

  float usual[kPlaces] = {1, 0, 1, 0};

  // Under privacy for each example.
  float clip = 0;
  float share = 0;      // of the step's gradient, for one example
  float deviation = 0;  // of the noise in that gradient
  uint32_t key[8] = {};
};

constexpr int kFirstCoefficient = sizeof(ClientNumbers) / sizeof(float);

// A sum of arrays, each times one of the client's numbers. An array whose number is 0 is not read.
struct Blend : ByElement {
  static constexpr const char* kName = "blend";
  static constexpr int kMostTerms = 6;

  int count = 0;
  Ref out;
  Ref numbers;
  Ref origin = {};  // optional: it is taken from the first term
  Ref terms[kMostTerms] = {};
  int places[kMostTerms] = {};

  Grid grid() const { return {{}, 1, count / kAlignedFloats, kAlignedFloats}; }
  COVEY_READS(numbers, origin, terms[0], terms[1], terms[2], terms[3], terms[4], terms[5])
  COVEY_WRITES(out)
};

// One step of the client's optimiser along stored gradients.
struct Descend : ByElement {
  static constexpr const char* kName = "descend";

  int count = 0;
  Ref gradient;
  Ref local;
  Ref global;
  Ref velocity;  // optional
  Ref variance;  // Adam's; None under SGD
  Extent when = kEachStep;

  Grid grid() const { return {when, 1, count / kAlignedFloats, kAlignedFloats}; }
  COVEY_READS(gradient, global)
  COVEY_WRITES(local, velocity, variance)
};

// Partial sums of squares: of the gradient with its pull or, given no gradient, of the update.
struct PartSquares : ByColumn {
  static constexpr const char* kName = "part_squares";
  static constexpr int kDepth = 1024;

  Extent when;
  int count = 0;
  Ref gradient;
  Ref local;  // with neither of these two, there is no pull
  Ref global;
  Ref parts;

  int part_count() const { return ceil_div(count, kDepth * kAlignedFloats) * kAlignedFloats; }
  Grid grid() const { return {when, 1, part_count() / kAlignedFloats, kAlignedFloats, kDepth}; }
  COVEY_READS(gradient, local, global)
  COVEY_WRITES(parts)
};

// Sets the slot's `norm` from those parts.
struct FinishNorm : ByLine {
  static constexpr const char* kName = "finish_norm";

  Extent when;
  int count = 0;
  Ref parts;

  Grid grid() const { return {when, 1, 1, 1, count}; }
  COVEY_READS(parts)
  template <class Visit>
  COVEY_PORTABLE void writes(Visit /*visit*/) {}
};

// Raises one of the client's peaks to the largest magnitude of `values` minus `origin`. NaN beats all.
struct FindPeak {
  static constexpr const char* kName = "find_peak";

  enum Peak : int { kUpdate, kKeptInput, kKeptGradient, kPeakCount };

  Peak peak = kUpdate;
  Ref values;
  Ref origin;  // optional
  Extent count;

  COVEY_READS(values, origin)
  template <class Visit>
  COVEY_PORTABLE void writes(Visit /*visit*/) {}
};

// Runs once for a wave. Marks one run's faulty clients, zeroes their factors, and adds up the rest.
struct SettleFactors {
  static constexpr const char* kName = "settle_factors";

  template <class Visit>
  COVEY_PORTABLE void reads(Visit /*visit*/) {}
  template <class Visit>
  COVEY_PORTABLE void writes(Visit /*visit*/) {}
};

// Prepares a factored layer's kept rows for summing: `weighted` is each gradient times the client's factor
// and the row's final weight. A faulty client's inputs are zeroed, as 0 times NaN would spoil the sum.
struct WeighHistory {
  static constexpr const char* kName = "weigh_history";

  Ref inputs;
  Ref gradients;
  Ref weighted;
  int input_width = 0;
  int gradient_width = 0;

  COVEY_READS(gradients)
  COVEY_WRITES(inputs, weighted)
};

// Runs once for a wave. Adds each client's factor times (local - global) to the sum's first `stored`
// values, in client order. The rest are factored weights, and get only their decay here.
struct SumUpdates {
  static constexpr const char* kName = "sum_updates";

  Ref sum;
  Ref global;
  Ref local;
  int64_t stored = 0;
  int64_t total = 0;
  int64_t statistics = 0;  // the first so many have a factor of their own

  COVEY_READS(global, local)
  COVEY_WRITES(sum)
};

}  // namespace covey
