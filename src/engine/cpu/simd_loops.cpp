// Compiled once for each instruction set, with COVEY_SIMD_NAME, _TABLE and _LANES set. Call nothing here
// that is not always inlined: the linker could pick this file's copy for a processor that cannot run it.
#include <utility>

#include "engine/cpu/grid_loops.h"
#include "engine/cpu/sequence_loops.h"
#include "engine/cpu/simd.h"
#include "engine/cpu/winograd_loops.h"
#include "engine/curves.h"

namespace covey::cpu {
namespace {

constexpr int kLanes = COVEY_SIMD_LANES;
using Vector = float __attribute__((vector_size(kLanes * sizeof(float))));

// Channels often come in eights, and grid instructions wait on memory anyway.
using PointVector = float __attribute__((vector_size(smaller(kLanes, 8) * sizeof(float))));

// The tile of sums that stays in registers, of which AVX-512 and NEON have 32 and the others 16.
constexpr int kTileRows = 6;
#if COVEY_SIMD_LANES == 16 || defined(__aarch64__)
constexpr int kTileVectors = 4;
#else
constexpr int kTileVectors = 2;
#endif
constexpr int kPanelColumns = kTileVectors * kLanes;

// Calls body(V(), i) for whole vectors, then for the single floats left over.
template <class Body>
COVEY_PORTABLE void vectorised(int64_t count, Body body) {
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) body(Vector{}, i);
  for (; i < count; ++i) body(0.0F, i);
}

template <int kRows, int kVectors>
void multiply_tile(const Block& block, int first_row, const float* panel, float* sums) {
  Vector tile[kRows][kVectors];
  const float* rows[kRows];
  const int64_t stride = block.sums_stride;
#pragma GCC unroll 8
  for (int i = 0; i < kRows; ++i) {
    rows[i] = block.a + block.a_rows[first_row + i];
#pragma GCC unroll 4
    for (int j = 0; j < kVectors; ++j) {
      tile[i][j] = block.from_zero ? Vector{} : read<Vector>(sums + i * stride + j * kLanes);
    }
  }
#pragma GCC unroll 2
  for (const int64_t *step = block.a_steps, *end = step + block.steps; step != end; ++step) {
    Vector b[kVectors];
#pragma GCC unroll 4
    for (int j = 0; j < kVectors; ++j) b[j] = read<Vector>(panel + j * kLanes);
    panel += kVectors * kLanes;
#pragma GCC unroll 8
    for (int i = 0; i < kRows; ++i) {
      const float a = rows[i][*step];
#pragma GCC unroll 4
      for (int j = 0; j < kVectors; ++j) tile[i][j] += a * b[j];
    }
  }
#pragma GCC unroll 8
  for (int i = 0; i < kRows; ++i) {
#pragma GCC unroll 4
    for (int j = 0; j < kVectors; ++j) write(sums + i * stride + j * kLanes, tile[i][j]);
  }
}

template <int kRows, int kVectors>
void multiply_rows(const Block& block, int row, const float* panel, float* sums) {
  for (; row + kRows <= block.rows; row += kRows) {
    multiply_tile<kRows, kVectors>(block, row, panel, sums + int64_t{row} * block.sums_stride);
  }
  if constexpr (kRows > 1) multiply_rows<kRows - 1, kVectors>(block, row, panel, sums);
}

template <int kVectors>
void multiply_panel(const Block& block, int vectors, const float* panel, float* sums) {
  if (vectors == kVectors) return multiply_rows<kTileRows, kVectors>(block, 0, panel, sums);
  if constexpr (kVectors > 1) multiply_panel<kVectors - 1>(block, vectors, panel, sums);
}

int panel_width(const Block& block, int column) {
  return smaller(kPanelColumns, round_up(block.columns - column, kLanes));
}

// Each pass interleaves the first half of the rows with the second.
COVEY_PORTABLE void transpose(Vector (&rows)[kLanes]) {
  const auto interleaved =
      []<int... kIndex>(Vector a, Vector b, auto first, std::integer_sequence<int, kIndex...>) {
    return __builtin_shufflevector(a, b, (first + kIndex / 2 + kIndex % 2 * kLanes)...);
  };
  constexpr std::make_integer_sequence<int, kLanes> kAll;
#pragma GCC unroll 4
  for (int pass = 1; pass < kLanes; pass *= 2) {
    Vector mixed[kLanes];
#pragma GCC unroll 8
    for (int i = 0; i < kLanes / 2; ++i) {
      mixed[2 * i] = interleaved(rows[i], rows[i + kLanes / 2], std::integral_constant<int, 0>(), kAll);
      mixed[2 * i + 1] =
          interleaved(rows[i], rows[i + kLanes / 2], std::integral_constant<int, kLanes / 2>(), kAll);
    }
#pragma GCC unroll 16
    for (int i = 0; i < kLanes; ++i) rows[i] = mixed[i];
  }
}

// How many of the first steps come in whole vectors of neighbours.
int steps_in_vectors(const Block& block) {
  const int whole = block.steps / kLanes * kLanes;
  for (int step = 0; step < whole; ++step) {
    if (step % kLanes != 0 && block.b_steps[step] != block.b_steps[step - 1] + 1)
      return step / kLanes * kLanes;
  }
  return whole;
}

// For a matrix that is read across its rows, as weights are on the way back.
[[gnu::flatten]] void pack_squares(const Block& block, int first_column, int columns, int steps, int width,
                                   float* panel) {
  for (int column = 0; column < columns; column += kLanes) {
    const int64_t* offsets = block.b_columns + first_column + column;
    for (int64_t step = 0; step < steps; step += kLanes) {
      Vector square[kLanes];
#pragma GCC unroll 16
      for (int i = 0; i < kLanes; ++i) square[i] = read<Vector>(block.b + block.b_steps[step] + offsets[i]);
      transpose(square);
#pragma GCC unroll 16
      for (int i = 0; i < kLanes; ++i) write(panel + (step + i) * width + column, square[i]);
    }
  }
}

// Copies b into panels of [step][column], so that the tiles read it in one stream from the nearest cache.
void pack(const Block& block, float* packed) {
  const int64_t steps = block.steps;
  const int whole = block.b_columns_adjacent ? block.columns / kPanelColumns * kPanelColumns : 0;
  for (int64_t step = 0; step < steps && whole > 0; ++step) {
    const float* row = block.b + block.b_columns[0] + block.b_steps[step];
    for (int column = 0; column < whole; column += kPanelColumns) {
      float* target = packed + column * steps + step * kPanelColumns;
      for (int j = 0; j < kPanelColumns; j += kLanes) write(target + j, read<Vector>(row + column + j));
    }
  }
  const int square_steps = block.b_columns_adjacent ? 0 : steps_in_vectors(block);
  for (int column = whole; column < block.columns; column += kPanelColumns) {
    const int width = panel_width(block, column);
    const int present = smaller(width, block.columns - column);
    const int square_columns = present / kLanes * kLanes;
    pack_squares(block, column, square_columns, square_steps, width, packed + column * steps);
    for (int64_t step = square_columns == present ? square_steps : 0; step < steps; ++step) {
      const float* row = block.b + block.b_steps[step];
      float* target = packed + column * steps + step * width;
      if (present < width) write(target + width - kLanes, Vector{});
      if (block.b_columns_adjacent) {
        const float* source = row + block.b_columns[0] + column;
        vectorised(present, [&]<class V>(V /*type*/, int64_t j) { write(target + j, read<V>(source + j)); });
      } else {
        for (int j = step < square_steps ? square_columns : 0; j < present; ++j)
          target[j] = row[block.b_columns[column + j]];
      }
    }
  }
}

void multiply_packed(const Block& block, const float* packed) {
  for (int column = 0; column < block.columns; column += kPanelColumns) {
    multiply_panel<kTileVectors>(block, panel_width(block, column) / kLanes,
                                 packed + int64_t{column} * block.steps, block.sums + column);
  }
}

void multiply(const Block& block) {
  alignas(64) float packed[kPackedFloats];
  pack(block, packed);
  multiply_packed(block, packed);
}

void multiply_panels(const Block& block) {
  multiply_packed(block, block.b);
}

template <int kVectors = kMostSparseVectors>
void add_sparse(const SparseBlock& shared_block) {
  if constexpr (kVectors > 1) {
    if (shared_block.vectors < kVectors) return add_sparse<kVectors - 1>(shared_block);
  }
  const SparseBlock block = shared_block;
  const float* sources[kVectors];
  for (int v = 0; v < kVectors; ++v) sources[v] = block.source + block.source_offsets[v];
  for (const SparseRow* row = block.rows; row != block.rows + block.row_count; ++row) {
    if (row->count == 0) continue;
    Vector sums[kVectors] = {};
    for (const Term *term = row->terms, *end = term + row->count; term != end; ++term) {
#pragma GCC unroll 16
      for (int v = 0; v < kVectors; ++v) sums[v] += term->factor * read<Vector>(sources[v] + term->source);
    }
    float* target = block.target + row->target;
#pragma GCC unroll 16
    for (int v = 0; v < kVectors; ++v) {
      float* at = target + block.target_offsets[v];
      write(at, read<Vector>(at) + sums[v]);
    }
  }
}

void pool(Tile& pooled, int taps, float* choices) {
  pooled.rows /= taps;
  pooled.first_row /= taps;
  const Tile tile = pooled;
  for (int64_t row = 0; row < tile.rows; ++row) {
    vectorised(tile.columns, [&]<class V>(V choice, int64_t j) {
      const float* sums = tile.sums + row * taps * tile.sums_stride + j;
      V best = read<V>(sums);
      for (int64_t tap = 1; tap < taps; ++tap) {
        keep_larger(read<V>(sums + tap * tile.sums_stride), static_cast<float>(tap), best, choice);
      }
      write(tile.sums + row * tile.sums_stride + j, best);
      if (choices != nullptr) {
        write(choices + (tile.first_row + row) * tile.out_stride + tile.first_column + j, choice);
      }
    });
  }
}

void finish(const Tile& shared_tile, const Sink& shared_sink) {
  // Copies, which the stores below cannot alias.
  const Tile tile = shared_tile;
  const Sink sink = shared_sink;
  for (int64_t row = 0; row < tile.rows; ++row) {
    const int64_t start = (tile.first_row + row) * tile.out_stride + tile.first_column;
    vectorised(tile.columns, [&]<class V>(V /*type*/, int64_t j) {
      const int64_t at = start + j;
      V value = read<V>(tile.sums + row * tile.sums_stride + j);
      if (tile.column_scales != nullptr) value *= read<V>(tile.column_scales + j);
      if (sink.adds_output) value += sink.output_weight * read<V>(sink.out + at);
      if (sink.bias != nullptr) value += read<V>(sink.bias + tile.first_column + j);
      if (sink.relu) value = relu_of(value);
      if (sink.gate != nullptr) value = gated(value, read<V>(sink.gate + at));
      if (sink.descend) {
        const V weight = read<V>(sink.out + at);
        V velocity = sink.velocity != nullptr ? read<V>(sink.velocity + at) : V{};
        value = sgd_step(sink.rule, value, weight,
                         sink.anchor != nullptr ? read<V>(sink.anchor + at) : weight, velocity);
        if (sink.velocity != nullptr) write(sink.velocity + at, velocity);
      }
      write(sink.out + at, value);
    });
  }
}

void dropout(const Pointwise& op, const Slot& slot, const Elements elements) {
  // Draws are made a run at a time, in a loop simple enough for the compiler to vectorise.
  constexpr int kRun = 256;
  const float rate = op.rate;
  for (int start = 0; start < elements.count; start += kRun) {
    uint32_t draws[kRun];
    for (int group = 0; group < kRun / 4; ++group) {
      const RandomBlock block = dropout_draws(slot, op.ordinal, (elements.first + start) / 4 + group);
      for (int word = 0; word < 4; ++word) draws[4 * group + word] = block.words[word];
    }
    for (int i = 0; i < smaller(kRun, elements.count - start); ++i) {
      elements.out[start + i] = elements.in[start + i] * dropout_factor(draws[i], rate);
    }
  }
}

// A loop for each kind, so that those without a call to the maths library are vectorised.
template <Curve::Kind kKind>
void apply_curve(const Curve curve, const float* in, const float* slope_at, float* out, int count) {
  if (slope_at == nullptr) {
    for (int i = 0; i < count; ++i) out[i] = curve_value(kKind, curve.a, curve.b, in[i]);
  } else {
    for (int i = 0; i < count; ++i) out[i] = in[i] * curve_slope(kKind, curve.a, curve.b, slope_at[i]);
  }
}

#define COVEY_CURVE_LOOP(kind, ...) apply_curve<Curve::Kind::kind>,
constexpr decltype(&apply_curve<Curve::Kind::Affine>) kCurveLoops[] = {COVEY_CURVES(COVEY_CURVE_LOOP)};

void pointwise(const Pointwise& op, const Slot& slot, const Elements& elements) {
  const auto [in, other, out, first, count] = elements;
  const Curve curve = op.curve;
  switch (op.function) {
    case Pointwise::Function::Relu:
      for (int i = 0; i < count; ++i) out[i] = relu_of(in[i]);
      break;
    case Pointwise::Function::Gate:
      for (int i = 0; i < count; ++i) out[i] = gated(in[i], other[i]);
      break;
    case Pointwise::Function::Dropout:
      dropout(op, slot, elements);
      for (int i = 0; i < count && other != nullptr; ++i) out[i] = gated(out[i], other[i]);
      break;
    case Pointwise::Function::Curve:
    case Pointwise::Function::Slope:
      kCurveLoops[static_cast<int>(curve.kind)](curve, in, other, out, count);
      break;
    case Pointwise::Function::Add:
      for (int i = 0; i < count; ++i) out[i] = curve.a * in[i] + curve.b * other[i];
      break;
    case Pointwise::Function::Multiply:
      for (int i = 0; i < count; ++i) out[i] = in[i] * other[i];
      break;
  }
}

uint32_t peak(const float* values, const float* origin, int64_t count) {
  int32_t largest = 0;
  for (int64_t i = 0; i < count; ++i) {
    const float value = origin != nullptr ? values[i] - origin[i] : values[i];
    largest = larger(largest, __builtin_bit_cast(int32_t, value) & INT32_MAX);
  }
  return largest;
}

void add_scaled(float* sum, float factor, const float* values, const float* origin, int64_t count) {
  vectorised(count, [&]<class V>(V /*type*/, int64_t i) {
    const V from = origin != nullptr ? read<V>(origin + i) : V{};
    write(sum + i, read<V>(sum + i) + factor * (read<V>(values + i) - from));
  });
}

int64_t spin(int turns) {
  constexpr int kChains = kTileRows * kTileVectors;
  static volatile float opaque = 0.5F;
  const Vector factor = Vector{} + opaque;
  Vector sums[kChains];
  for (int i = 0; i < kChains; ++i) sums[i] = factor * static_cast<float>(i);
  for (int turn = 0; turn < turns; ++turn) {
#pragma GCC unroll 24
    for (Vector& sum : sums) sum = sum * factor + factor;
  }
  for (int i = 1; i < kChains; ++i) sums[0] += sums[i];
  [[maybe_unused]] const volatile float kept = sums[0][0] + sums[0][kLanes - 1];
  return int64_t{turns} * kChains * kLanes;
}

}  // namespace

extern const Simd COVEY_SIMD_TABLE;
const Simd COVEY_SIMD_TABLE{COVEY_SIMD_NAME,
                            kLanes,
                            kPanelColumns,
                            multiply,
                            multiply_panels,
                            pack,
                            add_sparse,
                            pool,
                            finish,
                            winograd_for<Vector, 3>(),
                            winograd_for<Vector, 5>(),
                            grid_loops<PointVector>(static_cast<AllGridLoops*>(nullptr)),
                            pointwise,
                            step_cells,
                            step_cells_back,
                            weigh_keys,
                            dropout_factors,
                            peak,
                            add_scaled,
                            spin};

}  // namespace covey::cpu
