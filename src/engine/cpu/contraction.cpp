// A product of two activations, as a batch of matrix products. Each counter of the output moves through the
// left array alone, the right alone, or both, and so counts rows, columns or the batch.
#include <algorithm>

#include "engine/cpu/kernels.h"

namespace covey::cpu {
namespace {

constexpr int kBlockSide = 96;
static_assert(kBlockSide * kBlockSide <= kPackedFloats && kBlockSide % kColumnUnit == 0);

// Some of the counters, and the others with size 1.
struct CounterSet {
  Counters counters;

  int size() const {
    int size = 1;
    for (const int each : counters.sizes) size *= each;
    return size;
  }

  int64_t offset(const Strided& array, int index) const {
    int64_t offset = 0;
    for (int level = kCounters - 1; index > 0; index /= counters.sizes[level--])
      offset += int64_t{index % counters.sizes[level]} * array.strides[level];
    return offset;
  }

  // Of up to kBlockSide positions. Returns how many.
  int offsets(const Strided& array, int first, int64_t* result) const {
    const int count = std::min(kBlockSide, size() - first);
    for (int i = 0; i < count; ++i) result[i] = offset(array, first + i);
    return count;
  }
};

struct BatchedProduct {
  const Contract& op;
  CounterSet rows = {};
  CounterSet columns = {};
  CounterSet batch = {};

  explicit BatchedProduct(const Contract& contraction) : op(contraction) {
    for (int level = 0; level < kCounters; ++level) {
      CounterSet& set = op.right.strides[level] == 0 ? rows : op.left.strides[level] == 0 ? columns : batch;
      set.counters.sizes[level] = op.kept.sizes[level];
    }
  }

  int64_t start_in(const Strided& array, int64_t product) const {
    return product / batch.size() * array.row + batch.offset(array, static_cast<int>(product % batch.size()));
  }

  void multiply(const Simd& simd, int64_t product, int first_row, int first_column) const {
    int64_t offsets[6][kBlockSide];
    alignas(64) float sums[kBlockSide * kBlockSide];
    Block block{op.left.ref.base + start_in(op.left, product),
                offsets[0],
                offsets[1],
                op.right.ref.base + start_in(op.right, product),
                offsets[2],
                offsets[3],
                false,
                rows.offsets(op.left, first_row, offsets[0]),
                columns.offsets(op.right, first_column, offsets[2]),
                0,
                true,
                sums,
                kBlockSide};
    const int64_t* end = offsets[2] + block.columns;
    block.b_columns_adjacent = std::adjacent_find(block.b_columns, end, [](int64_t one, int64_t next) {
                                 return next != one + 1;
                               }) == end;
    const CounterSet terms{op.summed};
    for (int step = 0; step < op.term_count; step += kBlockSide) {
      block.steps = terms.offsets(op.left_terms, step, offsets[1]);
      terms.offsets(op.right_terms, step, offsets[3]);
      block.from_zero = step == 0;
      simd.multiply(block);
    }
    rows.offsets(op.out, first_row, offsets[4]);
    columns.offsets(op.out, first_column, offsets[5]);
    float* out = op.out.ref.base + start_in(op.out, product);
    for (int i = 0; i < block.rows; ++i) {
      for (int j = 0; j < block.columns; ++j) out[offsets[4][i] + offsets[5][j]] = sums[i * kBlockSide + j];
    }
  }
};

}  // namespace

void run(Contract op, const Context& context) {
  const BatchedProduct product(op);
  // A thinner one uses each value too seldom to repay its copy.
  if (std::min({product.rows.size(), product.columns.size(), op.term_count}) < 8)
    return run_on_grid(op, context);
  context.bind(op);
  const int64_t across = ceil_div(product.columns.size(), kBlockSide);
  const int64_t blocks = ceil_div(product.rows.size(), kBlockSide) * across;
  context.thread_pool.share_range(
      int64_t{context.cursor.size(op.images, context.frame)} * product.batch.size() * blocks, 4,
      [&](int64_t begin, int64_t end) {
        for (int64_t index = begin; index < end; ++index) {
          product.multiply(context.simd, index / blocks,
                           static_cast<int>(index % blocks / across) * kBlockSide,
                           static_cast<int>(index % across) * kBlockSide);
        }
      });
}

}  // namespace covey::cpu
