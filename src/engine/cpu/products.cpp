#include "engine/cpu/products.h"

#include <algorithm>
#include <cmath>

#include "engine/cpu/storage.h"

namespace covey::cpu {
namespace {

const float* rounded_to_bf16(const float* values, int64_t count, std::vector<float>& storage) {
  float* copy = room_in(storage, count);
  std::transform(values, values + count, copy, [](float value) {
    const auto bits = std::bit_cast<uint32_t>(value);
    // Ties go to even.
    return std::isnan(value) ? value : std::bit_cast<float>((bits + 0x7fff + (bits >> 16 & 1)) & 0xffff0000U);
  });
  return copy;
}

void round_to_bf16(Factors& factors) {
  const MatMul& op = factors.op;
  const Pooling& pooling = op.pooling;
  const auto floats = [&](const Operand& operand, int free_size, Pooling::Of side) {
    const int64_t whole = floats_reached(operand, free_size, factors.k);
    return pooling.of == side ? whole / pooling.pixels() * pooling.windows() : whole;
  };
  thread_local std::vector<float> copies[2];
  factors.a =
      rounded_to_bf16(factors.a, floats(op.a, pooling.patch_rows(factors.m), Pooling::Of::Left), copies[0]);
  factors.b = rounded_to_bf16(factors.b, floats(op.b, factors.n, Pooling::Of::Right), copies[1]);
}

}  // namespace

void finish(const Factors& factors, Tile tile) {
  const MatMul& op = factors.op;
  const Context& context = factors.context;
  tile.out_stride = op.out_stride;
  if (op.pooling.of == Pooling::Of::Output) {
    context.simd.pool(tile, op.pooling.taps(), context.cursor.at(op.pooling.choice));
  }
  float age_weights[kMostColumns];
  if (op.epilogue.scale_by_age) {
    for (int j = 0; j < tile.columns; ++j) {
      age_weights[j] = context.cursor.age_weight(tile.first_column + j, context.frame);
    }
    tile.column_scales = age_weights;
  }
  context.simd.finish(tile, sink_of(op, context.cursor, context.frame));
}

void run(const MatMul& op, const Context& context) {
  const Cursor& cursor = context.cursor;
  Factors factors{op,
                  context,
                  cursor.at(op.a.ref),
                  cursor.at(op.b.ref),
                  cursor.size(op.m, context.frame),
                  cursor.size(op.n, context.frame),
                  cursor.size(op.k, context.frame)};
  if (factors.m == 0 || factors.n == 0) return;
  // A bias's gradient is a plain sum.
  if (context.precision == Precision::Bf16 && op.a.ref.space != Space::One && factors.k > 0) {
    round_to_bf16(factors);
  }
  if (op.pooling.of == Pooling::Of::Left) return multiply_by_pooled_left(factors);
  if (op.pooling.of == Pooling::Of::Right) return multiply_by_pooled_right(factors);
  if (context.mode == Mode::Evaluation && context.precision == Precision::Fp32 && suits_winograd(op)) {
    return multiply_by_winograd(factors);
  }
  multiply_by_tiles(factors);
}

}  // namespace covey::cpu
