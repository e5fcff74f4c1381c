#include "engine/cpu/products.h"

#include <algorithm>
#include <cmath>

#include "engine/cpu/storage.h"

namespace covey::cpu {
namespace {

// As a GPU rounds: ties go to even in bf16, and away from zero in TF32.
const float* rounded(Precision precision, const float* values, int64_t count, std::vector<float>& storage) {
  float* copy = room_in(storage, count);
  std::transform(values, values + count, copy, [is_bf16 = precision == Precision::Bf16](float value) {
    const auto bits = std::bit_cast<uint32_t>(value);
    const uint32_t kept =
        is_bf16 ? (bits + 0x7fff + (bits >> 16 & 1)) & 0xffff0000U : (bits + 0x1000) & 0xffffe000U;
    return std::isnan(value) ? value : std::bit_cast<float>(kept);
  });
  return copy;
}

using Multiply = void (*)(const Factors&);

// Null if no form of it suits.
Multiply by_winograd(const MatMul& op, const Context& context) {
  if (!context.allows_winograd) return nullptr;
  if (context.mode == Mode::Evaluation)
    return suits_winograd_squares(op) ? multiply_by_winograd_squares : nullptr;
  if (suits_winograd_lines(op)) return multiply_by_winograd_lines;
  if (suits_winograd_input_gradient(op)) return multiply_winograd_input_gradient;
  return suits_winograd_filter_gradient(op) ? multiply_winograd_filter_gradient : nullptr;
}

bool reads_pooled_gradient(const MatMul& op) {
  return op.pooling.of == Pooling::Of::Left || op.pooling.of == Pooling::Of::Right;
}

// Only a GPU's plan has such a product, which the CPU computes in order to check it.
void multiply_then_drop(MatMul op, const Context& context) {
  const DropoutMask mask = std::exchange(op.epilogue.dropout, {});
  const Ref gate = std::exchange(op.epilogue.gate, {});
  run(op, context);
  const int width = op.m.size / op.pooling.rows_merged() * op.out_stride;
  run(Pointwise{Pointwise::Function::Dropout, op.out, gate, op.out, width, mask.rate, mask.ordinal}, context);
}

void round_factors(Factors& factors) {
  const Precision precision = factors.context.precision;
  const MatMul& op = factors.op;
  const Pooling& pooling = op.pooling;
  const auto floats = [&](const Operand& operand, int free_size, Pooling::Of side) {
    const int64_t whole = floats_reached(operand, free_size, factors.k);
    return pooling.of == side ? whole / pooling.pixels() * pooling.windows() : whole;
  };
  thread_local std::vector<float> copies[2];
  factors.a = rounded(precision, factors.a, floats(op.a, pooling.patch_rows(factors.m), Pooling::Of::Left),
                      copies[0]);
  factors.b = rounded(precision, factors.b, floats(op.b, factors.n, Pooling::Of::Right), copies[1]);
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

const char* method_of(const MatMul& op, const Context& context) {
  return reads_pooled_gradient(op) ? "sparse" : by_winograd(op, context) != nullptr ? "winograd" : "tiles";
}

void run(const MatMul& op, const Context& context) {
  if (op.epilogue.dropout.rate > 0) return multiply_then_drop(op, context);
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
  if (context.precision != Precision::Fp32 && op.a.ref.space != Space::One && factors.k > 0) {
    round_factors(factors);
  }
  if (op.pooling.of == Pooling::Of::Left) return multiply_by_pooled_left(factors);
  if (op.pooling.of == Pooling::Of::Right) return multiply_by_pooled_right(factors);
  if (const Multiply multiply = by_winograd(op, context)) return multiply(factors);
  if (op.a.ref.space != Space::One) context.count(int64_t{factors.m} * factors.n * factors.k);
  multiply_by_tiles(factors);
}

}  // namespace covey::cpu
