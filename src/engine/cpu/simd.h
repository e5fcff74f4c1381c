// The CPU's inner loops. One source is compiled for each instruction set, and a run picks the best.
#pragma once

#include <cstdint>
#include <vector>

#include "engine/frame.h"
#include "engine/kernels/attention.h"
#include "engine/sink.h"

namespace covey::cpu {

// A multiple of every instruction set's vector width.
constexpr int kColumnUnit = 16;
constexpr int kPackedFloats = 16384;

// sums[i][j] += sum over k of a[a_rows[i] + a_steps[k]] * b[b_columns[j] + b_steps[k]], in order of k.
struct Block {
  const float* a;
  const int64_t* a_rows;
  const int64_t* a_steps;
  const float* b;
  const int64_t* b_columns;
  const int64_t* b_steps;
  bool b_columns_adjacent;  // then only the first is read
  int rows;
  int columns;
  int steps;       // times `sums_stride`, at most kPackedFloats
  bool from_zero;  // rather than from what `sums` holds
  float* sums;
  int sums_stride;  // `columns`, rounded up to kColumnUnit
};

// Finished sums and their place in the output.
struct Tile {
  float* sums;
  int sums_stride;
  int rows;
  int columns;
  int64_t first_row;
  int first_column;
  int out_stride = 0;
  const float* column_scales = nullptr;
};

struct Term {
  int source;
  float factor;
};

struct SparseRow {
  Term* terms;
  int count;
  int target;
};

// As many as leave registers for their offsets.
constexpr int kMostSparseVectors = 10;

// For each row and each vector v, in order: target[row.target + target_offsets[v]] += the sum, over the row's
// terms, of factor * source[term.source + source_offsets[v]].
struct SparseBlock {
  const SparseRow* rows;
  int row_count;
  const float* source;
  const int* source_offsets;
  float* target;
  const int* target_offsets;
  int vectors;
};

// Winograd's convolution makes a square of outputs at once, from a larger one of inputs.
constexpr int kSquareSide = 4;
COVEY_PORTABLE constexpr int span_of(int taps) {
  return kSquareSide + taps - 1;
}

// Each maps a square of pixels to another, row by row, or else one line. `channels` is a multiple of
// kColumnUnit.
struct Winograd {
  using Transform = void (*)(const float* const* sources, float* const* targets, int channels);

  Transform of_inputs;
  Transform of_filters;
  Transform of_sums;
};

struct Winograds {
  Winograd by_square;
  Winograd by_line;

  // For the filters' gradient: the transposes of a line's `of_sums` and `of_filters`.
  Winograd::Transform of_gradients;
  Winograd::Transform to_filters;
};

// Some neighbouring elements of the batch. `out` may be `in`.
struct Elements {
  const float* in;
  const float* other;  // may be null
  float* out;
  int first;  // a multiple of 4
  int count;
};

// Pixels [begin, end) of a grid, counted through all its images.
struct PixelRange {
  const Frame* frame;
  Slot* slot;
  Grid grid;
  int begin;
  int end;
};

template <class Op>
struct GridLoop {
  void (*walk)(const Op& op, const PixelRange& range);  // the op's Refs point at the client's own data
};

template <class... Ops>
struct GridLoops : GridLoop<Ops>... {};

using AllGridLoops = WithGridInstructions<GridLoops>;

struct Simd {
  const char* name;
  int lanes;
  int panel_columns;
  void (*multiply)(const Block& block);

  // The same where `b` is already in panels, each of [step][column]. Its offsets are not read.
  void (*multiply_panels)(const Block& block);
  void (*pack)(const Block& block, float* panels);  // of any size: `steps` times `sums_stride` floats
  void (*add_sparse)(const SparseBlock& block);

  // Leaves the largest of each `taps` rows in the tile, and which it was in `choices`, if that is not null.
  void (*pool)(Tile& tile, int taps, float* choices);
  void (*finish)(const Tile& tile, const Sink& sink);

  Winograds three_taps;
  Winograds five_taps;
  AllGridLoops points;

  void (*pointwise)(const Pointwise& op, const Slot& slot, const Elements& elements);

  // One example's cells at one turn of a walk.
  void (*step_cells)(const Scan& op, int row, int turn, const float* sums);
  void (*step_cells_back)(const ScanGradient& op, int row, int turn);

  // Turns one query's products with the first `count` keys into probabilities. It sets the two numbers of
  // `softmax`, unless they are known.
  void (*weigh_keys)(const AttentionHead& head, int query, float* products, int count, float* softmax,
                     bool is_known);

  // What dropout multiplies elements [first, first + count) of the batch by.
  void (*dropout_factors)(const Slot& slot, int ordinal, float rate, int64_t first, int count,
                          float* factors);

  // The bits of the largest magnitude of values - origin. `origin` may be null.
  uint32_t (*peak)(const float* values, const float* origin, int64_t count);

  // sum += factor * (values - origin). `origin` may be null.
  void (*add_scaled)(float* sum, float factor, const float* values, const float* origin, int64_t count);

  // Does nothing but multiply and add in registers, and returns how many times it did.
  int64_t (*spin)(int turns);
};

// Those that this processor can run, best first.
std::vector<const Simd*> supported_simd();

// The best, or the one that the variable COVEY_SIMD names.
const Simd& chosen_simd();

}  // namespace covey::cpu
