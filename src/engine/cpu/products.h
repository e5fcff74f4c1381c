// The CPU's ways of computing a MatMul.
#pragma once

#include <bit>
#include <span>
#include <utility>

#include "engine/cpu/kernels.h"
#include "engine/cpu/matrix_view.h"

namespace covey::cpu {

constexpr int kMostColumns = 512;  // of a tile that is scaled by age

// A product as it stands for one client.
struct Factors {
  const MatMul& op;
  const Context& context;
  const float* a;
  const float* b;
  int m;
  int n;
  int k;
};

void multiply_by_tiles(const Factors& factors);
bool suits_winograd_squares(const MatMul& op);
void multiply_by_winograd_squares(const Factors& factors);
bool suits_winograd_lines(const MatMul& op);
void multiply_by_winograd_lines(const Factors& factors);
bool suits_winograd_input_gradient(const MatMul& op);
void multiply_winograd_input_gradient(const Factors& factors);
bool suits_winograd_filter_gradient(const MatMul& op);
void multiply_winograd_filter_gradient(const Factors& factors);
void multiply_by_pooled_left(const Factors& factors);
void multiply_by_pooled_right(const Factors& factors);

// How many windows a pooled product takes together. Their pixels lie within an int of the first.
int windows_at_once(const Pooling& pooling, const Walk& pixels);

// Takes sums through the epilogue, and first through the pool if the product has one.
void finish(const Factors& factors, Tile tile);

// Without the branch that comparing floats would take for a NaN.
inline bool is_zero(float value) {
  return std::bit_cast<uint32_t>(value) << 1 == 0;
}

}  // namespace covey::cpu
