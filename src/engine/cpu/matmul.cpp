// Cuts a product into cache-sized tiles. Each sum is added up in order of k by one thread, so the result
// does not depend on how the tiles are cut or shared.
#include <algorithm>

#include "engine/cpu/kernels.h"
#include "engine/cpu/matrix_view.h"

namespace covey::cpu {
namespace {

constexpr int kMostSteps = 256;
constexpr int kMostRows = 384;
constexpr int kMostColumns = 512;
constexpr int kSumFloats = kMostRows * 64;
constexpr int kFewRows = 48;
constexpr int kRowUnit = 6;

// A tile of fewer multiplications than this is not worth handing to another thread.
constexpr int64_t kLeastSharedWork = 1 << 18;

struct Tiling {
  int rows = 0;
  int columns = 0;
};

// The size, a multiple of `unit`, that cuts `total` into the fewest equal parts of at most `most`.
int even_part(int total, int most, int unit) {
  return round_up(ceil_div(total, ceil_div(total, most)), unit);
}

Tiling choose_tiling(int m, int n, int k, int threads) {
  // With few rows the time goes into streaming b, which long rows do best.
  Tiling tiling{0, even_part(n, m <= kFewRows ? kMostColumns : 128, kColumnUnit)};
  tiling.rows =
      even_part(m, std::min(kMostRows, kSumFloats / tiling.columns / kRowUnit * kRowUnit), kRowUnit);
  const int wanted_tiles = threads == 1 ? 1 : m <= kFewRows ? threads : 4 * threads;
  while (int64_t{ceil_div(m, tiling.rows)} * ceil_div(n, tiling.columns) < wanted_tiles &&
         int64_t{tiling.rows} * tiling.columns * k >= 2 * kLeastSharedWork) {
    if (tiling.rows > kFewRows) {
      tiling.rows = round_up(tiling.rows / 2, kRowUnit);
    } else if (tiling.columns > kColumnUnit) {
      tiling.columns = round_up(tiling.columns / 2, kColumnUnit);
    } else {
      break;
    }
  }
  return tiling;
}

// Adds up one tile of a * b' into `sums`, and returns its row stride.
int add_up(const Simd& simd, const MatrixView& a, const MatrixView& b, int first_row, int rows,
           int first_column, int columns, float* sums) {
  int64_t a_rows[kMostRows];
  int64_t b_columns[kMostColumns];
  int64_t a_steps[kMostSteps];
  int64_t b_steps[kMostSteps];
  a.free.offsets(first_row, rows, a_rows);
  b.free.offsets(first_column, columns, b_columns);
  Block block{a.data,
              a_rows,
              a_steps,
              b.data,
              b_columns,
              b_steps,
              b.free.is_adjacent(),
              rows,
              columns,
              0,
              true,
              sums,
              round_up(columns, kColumnUnit)};
  const int k = a.summed.size;
  const int steps = even_part(std::max(k, 1), std::min(kMostSteps, kPackedFloats / block.sums_stride), 1);
  for (int step = 0; step == 0 || step < k; step += steps) {
    block.steps = std::min(steps, k - step);
    block.from_zero = step == 0;
    a.summed.offsets(step, block.steps, a_steps);
    b.summed.offsets(step, block.steps, b_steps);
    simd.multiply(block);
  }
  return block.sums_stride;
}

void finish(const MatMul& op, const Context& context, Tile tile) {
  float age_weights[kMostColumns];
  if (op.epilogue.scale_by_age) {
    for (int j = 0; j < tile.columns; ++j) {
      age_weights[j] = context.cursor.age_weight(tile.first_column + j, context.frame);
    }
    tile.column_scales = age_weights;
  }
  context.simd.finish(tile, sink_of(op, context.cursor, context.frame));
}

}  // namespace

void run(const MatMul& op, const Context& context) {
  const Cursor& cursor = context.cursor;
  const int m = cursor.size(op.m, context.frame);
  const int n = cursor.size(op.n, context.frame);
  const int k = cursor.size(op.k, context.frame);
  if (m == 0 || n == 0) return;

  thread_local std::vector<float> bordered[2];
  MatrixView left = view_of(op.a, cursor.at(op.a.ref), m, k, bordered[0], context.team);
  MatrixView right = view_of(op.b, cursor.at(op.b.ref), n, k, bordered[1], context.team);

  // The right operand is copied as it is used, slowly if its columns are apart. When the left one is the
  // small one, compute the transposed product and copy that instead.
  const bool swapped = !right.free.is_adjacent() && m <= kFewRows && m < n;
  if (swapped) std::swap(left, right);

  const Tiling tiling = choose_tiling(left.free.size, right.free.size, k, context.team.threads_per_lane());
  const int tiles_across = ceil_div(right.free.size, tiling.columns);
  context.team.share(int64_t{ceil_div(left.free.size, tiling.rows)} * tiles_across, [&](int64_t index) {
    const int first_row = static_cast<int>(index / tiles_across) * tiling.rows;
    const int first_column = static_cast<int>(index % tiles_across) * tiling.columns;
    const int rows = std::min(tiling.rows, left.free.size - first_row);
    const int columns = std::min(tiling.columns, right.free.size - first_column);
    alignas(64) float sums[kSumFloats];
    const int stride = add_up(context.simd, left, right, first_row, rows, first_column, columns, sums);
    if (!swapped) {
      return finish(op, context,
                    {sums, stride, rows, columns, first_row, first_column, op.out_stride, nullptr});
    }

    // Turned back, each column of sums is a row of the output.
    float row[kMostRows];
    for (int j = 0; j < columns; ++j) {
      for (int i = 0; i < rows; ++i) row[i] = sums[i * stride + j];
      finish(op, context, {row, 0, 1, rows, first_column + j, first_row, op.out_stride, nullptr});
    }
  });
}

}  // namespace covey::cpu
