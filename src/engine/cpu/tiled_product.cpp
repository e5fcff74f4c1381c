// Cuts a product into cache-sized tiles. Each sum is added up in order of k by one thread, so the result
// does not depend on how the tiles are cut or shared.
#include <algorithm>
#include <numeric>

#include "engine/cpu/products.h"

namespace covey::cpu {
namespace {

constexpr int kMostSteps = 256;
constexpr int kMostRows = 384;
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

Tiling choose_tiling(int m, int n, int k, int row_unit, int threads) {
  // With few rows the time goes into streaming b, which long rows do best.
  Tiling tiling{0, even_part(n, m <= kFewRows ? kMostColumns : 128, kColumnUnit)};
  tiling.rows =
      even_part(m, std::min(kMostRows, kSumFloats / tiling.columns / row_unit * row_unit), row_unit);
  const int wanted_tiles = threads == 1 ? 1 : m <= kFewRows ? threads : 4 * threads;
  while (int64_t{ceil_div(m, tiling.rows)} * ceil_div(n, tiling.columns) < wanted_tiles &&
         int64_t{tiling.rows} * tiling.columns * k >= 2 * kLeastSharedWork) {
    if (tiling.rows > kFewRows) {
      tiling.rows = round_up(tiling.rows / 2, row_unit);
    } else if (tiling.columns > kColumnUnit) {
      tiling.columns = round_up(tiling.columns / 2, kColumnUnit);
    } else {
      break;
    }
  }
  return tiling;
}

// Adds up one tile of a * b' into `sums`, and returns its row stride.
int add_up(const Factors& factors, const MatrixView& a, const MatrixView& b, int first_row, int rows,
           int first_column, int columns, float* sums) {
  int64_t a_rows[kMostRows];
  int64_t b_columns[kMostColumns];
  int64_t a_steps[kMostSteps];
  int64_t b_steps[kMostSteps];
  if (factors.op.pooling.of == Pooling::Of::Output) {
    a.free.window_offsets(factors.op.pooling, first_row, rows, a_rows);
  } else {
    a.free.offsets(first_row, rows, a_rows);
  }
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
    factors.context.simd.multiply(block);
  }
  return block.sums_stride;
}

}  // namespace

void multiply_by_tiles(const Factors& factors) {
  const MatMul& op = factors.op;
  const Context& context = factors.context;
  const int m = factors.m;
  const int n = factors.n;
  const int merged = op.pooling.rows_merged();

  thread_local std::vector<float> bordered[2];
  MatrixView left =
      view_of(op.a, factors.a, op.pooling.patch_rows(m), factors.k, bordered[0], context.thread_pool);
  MatrixView right = view_of(op.b, factors.b, n, factors.k, bordered[1], context.thread_pool);
  left.free.size = m;

  // The right operand is copied as it is used, slowly if its columns are apart. When the left one is the
  // small one, compute the transposed product and copy that instead.
  const bool swapped = !right.free.is_adjacent() && m <= kFewRows && m < n && merged == 1;
  if (swapped) std::swap(left, right);

  const Tiling tiling = choose_tiling(left.free.size, right.free.size, factors.k, std::lcm(kRowUnit, merged),
                                      context.thread_pool.threads_per_lane());
  const int tiles_across = ceil_div(right.free.size, tiling.columns);
  context.thread_pool.share(
      int64_t{ceil_div(left.free.size, tiling.rows)} * tiles_across, [&](int64_t index) {
        const int first_row = static_cast<int>(index / tiles_across) * tiling.rows;
        const int first_column = static_cast<int>(index % tiles_across) * tiling.columns;
        const int rows = std::min(tiling.rows, left.free.size - first_row);
        const int columns = std::min(tiling.columns, right.free.size - first_column);
        alignas(64) float sums[kSumFloats];
        const int stride = add_up(factors, left, right, first_row, rows, first_column, columns, sums);
        if (!swapped) {
          return finish(factors, {sums, stride, rows, columns, first_row, first_column});
        }

        // Turned back, each column of sums is a row of the output.
        float row[kMostRows];
        for (int j = 0; j < columns; ++j) {
          for (int i = 0; i < rows; ++i) row[i] = sums[i * stride + j];
          finish(factors, {row, 0, 1, rows, first_column + j, first_row});
        }
      });
}

}  // namespace covey::cpu
