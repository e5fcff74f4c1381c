// An operand whose addresses are a plain sum of two offsets, with no bounds to check.
#pragma once

#include <cstdint>
#include <vector>

#include "engine/cpu/thread_pool.h"
#include "model/instructions/matmul.h"

namespace covey::cpu {

struct Walk {
  int size = 0;
  int middle = 1;
  int inner = 1;
  int64_t strides[3] = {};

  bool is_adjacent() const { return middle == 1 && inner == 1 && strides[0] == 1; }

  // Writes the offsets of positions [first, first + count).
  void offsets(int first, int count, int64_t* result) const;

  // The same for a walk over a pool's pixels, taken window by window. Both numbers are of whole windows.
  void window_offsets(const Pooling& pooling, int first, int count, int64_t* result) const;
};

struct MatrixView {
  const float* data = nullptr;
  Walk free;
  Walk summed;
};

// If the operand reaches off its images, they are first copied into `bordered` with a margin of zeros.
// That costs one pass over the input, and spares the inner loop every test. Asking for
// `slack`, floats that may be read past the last one, also makes a copy.
MatrixView view_of(const Operand& operand, const float* data, int free_size, int summed_size,
                   std::vector<float>& bordered, ThreadPool& thread_pool, int slack = 0);

// How far an operand's images stretch from its start.
int64_t floats_reached(const Operand& operand, int free_size, int summed_size);

}  // namespace covey::cpu
