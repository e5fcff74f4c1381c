#include "engine/cpu/products.h"

#include <algorithm>

namespace covey::cpu {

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
  const Factors factors{op,
                        context,
                        cursor.at(op.a.ref),
                        cursor.at(op.b.ref),
                        cursor.size(op.m, context.frame),
                        cursor.size(op.n, context.frame),
                        cursor.size(op.k, context.frame)};
  if (factors.m == 0 || factors.n == 0) return;
  if (op.pooling.of == Pooling::Of::Left) return multiply_by_pooled_left(factors);
  if (op.pooling.of == Pooling::Of::Right) return multiply_by_pooled_right(factors);
  multiply_by_tiles(factors);
}

}  // namespace covey::cpu
