// Recurrent layers. The weights are packed once for the whole walk, and then stay in the cache.
#include <algorithm>
#include <numeric>

#include "engine/cpu/kernels.h"
#include "engine/cpu/storage.h"
#include "engine/kernels/cells.h"

namespace covey::cpu {
namespace {

// Multiplies a few examples' vectors by one matrix, turn after turn.
class RepeatedProduct {
 public:
  // Element (step, column) is at step * step_stride + column * column_stride.
  RepeatedProduct(const Simd& simd, const float* matrix, int steps, int64_t step_stride, int columns,
                  int64_t column_stride)
      : simd_(simd), counting_(steps) {
    std::iota(counting_.begin(), counting_.end(), 0);
    std::vector<int64_t> step_offsets(steps);
    std::vector<int64_t> column_offsets(columns);
    for (int step = 0; step < steps; ++step) step_offsets[step] = step * step_stride;
    for (int column = 0; column < columns; ++column) column_offsets[column] = column * column_stride;
    block_ = {nullptr,
              nullptr,
              counting_.data(),
              matrix,
              column_offsets.data(),
              step_offsets.data(),
              column_stride == 1,
              0,
              columns,
              steps,
              true,
              nullptr,
              round_up(columns, kColumnUnit)};
    thread_local std::vector<float> storage;
    float* panels = room_on_huge_pages(storage, int64_t{steps} * block_.sums_stride);
    simd.pack(block_, panels);
    block_.b = panels;
    block_.b_columns = block_.b_steps = nullptr;
  }

  int stride() const { return block_.sums_stride; }

  // The vectors lie `apart` floats from each other. Returns a row of sums for each, until this thread's next
  // call.
  const float* times(const float* vectors, int count, int64_t apart, int turn) const {
    thread_local std::vector<float> storage;
    thread_local std::vector<int64_t> rows;
    rows.resize(count);
    for (int row = 0; row < count; ++row) rows[row] = row * apart;
    Block block = block_;
    block.a = vectors;
    block.a_rows = rows.data();
    block.rows = count;
    float* sums = room_in(storage, int64_t{count} * stride());
    // Back and forth, so that weights which just overflow a cache are still mostly found there.
    const int panels = ceil_div(block_.columns, simd_.panel_columns);
    for (int panel = 0; panel < panels; ++panel) {
      const int first = (turn % 2 == 0 ? panel : panels - 1 - panel) * simd_.panel_columns;
      block.b = block_.b + int64_t{first} * block.steps;
      block.columns = std::min(simd_.panel_columns, block_.columns - first);
      block.sums = sums + first;
      simd_.multiply_panels(block);
    }
    return sums;
  }

 private:
  const Simd& simd_;
  std::vector<int64_t> counting_;
  Block block_{};
};

// Examples walk apart, so idle threads can each take some.
void for_some_examples(const Context& context, const std::function<void(int, int)>& walk) {
  constexpr int kMostTogether = 48;
  const int rows = context.slot().rows;
  context.thread_pool.share_range(
      rows, std::min(kMostTogether, ceil_div(rows, context.thread_pool.threads_per_lane())),
      [&](int64_t begin, int64_t end) { walk(static_cast<int>(begin), static_cast<int>(end - begin)); });
}

}  // namespace

void run(Scan op, const Context& context) {
  if (context.slot().rows == 0) return;
  context.bind(op);
  const Recurrence& walk = op.walk;
  const RepeatedProduct product(context.simd, walk.weights.base, walk.hidden, walk.gate_width(),
                                walk.gate_width(), 1);
  for_some_examples(context, [&](int first, int count) {
    for (int turn = 0; turn < walk.positions; ++turn) {
      const float* sums = product.times(state_before(walk, op.states, first, turn), count,
                                        int64_t{walk.state_width()} * (turn == 0 ? 1 : walk.positions), turn);
      for (int row = 0; row < count; ++row)
        context.simd.step_cells(op, first + row, turn, sums + int64_t{row} * product.stride());
    }
  });
}

void run(ScanGradient op, const Context& context) {
  if (context.slot().rows == 0) return;
  context.bind(op);
  const Recurrence& walk = op.walk;
  const int64_t gates = walk.gate_width();
  const int64_t state = walk.state_width();
  const RepeatedProduct product(context.simd, walk.weights.base, walk.gate_width(), 1, walk.hidden, gates);
  for_some_examples(context, [&](int first, int count) {
    float* carried = op.of_initial.base + first * state;
    std::fill_n(carried, count * state, 0.0F);
    for (int turn = walk.positions - 1; turn >= 0; --turn) {
      for (int row = 0; row < count; ++row) context.simd.step_cells_back(op, first + row, turn);
      const float* sums = product.times(op.of_recurrent.base + walk.place(first, turn) * gates, count,
                                        walk.positions * gates, turn);
      for (int64_t row = 0; row < count; ++row)
        context.simd.add_scaled(carried + row * state, 1, sums + row * product.stride(), nullptr,
                                walk.hidden);
    }
  });
}

}  // namespace covey::cpu
