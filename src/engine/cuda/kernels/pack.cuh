// One or four floats, moved with a single instruction.
#pragma once

#include "engine/cuda/kernels/arguments.h"
#include "engine/scalar_rules.h"

// The tests include a host version of this header first.
#ifdef __CUDACC__
#include "engine/cuda/kernels/hardware.cuh"
#endif

namespace covey::cuda {

template <int kCount>
struct alignas(kCount * sizeof(float)) Pack {
  float values[kCount];

  COVEY_DEVICE float& operator[](int i) { return values[i]; }
  COVEY_DEVICE float operator[](int i) const { return values[i]; }

  COVEY_DEVICE void operator+=(const Pack& other) {
    COVEY_UNROLL
    for (int i = 0; i < kCount; ++i) values[i] += other.values[i];
  }
};

// The arithmetic of the CPU's vectors, so that one definition serves both.
// NOLINTBEGIN(bugprone-macro-parentheses): `sign` is an operator
#define COVEY_PACK_OPERATOR(sign)                                              \
  COVEY_DEVICE Pack<4> operator sign(Pack<4> a, Pack<4> b) {                   \
    return {{a[0] sign b[0], a[1] sign b[1], a[2] sign b[2], a[3] sign b[3]}}; \
  }                                                                            \
  COVEY_DEVICE Pack<4> operator sign(Pack<4> a, float b) {                     \
    return a sign Pack<4>{{b, b, b, b}};                                       \
  }
// NOLINTEND(bugprone-macro-parentheses)
COVEY_PACK_OPERATOR(+)
COVEY_PACK_OPERATOR(-)
COVEY_PACK_OPERATOR(*)
COVEY_PACK_OPERATOR(/)

// The scalar rules that compare, for each lane.
using covey::gated;
using covey::relu_of;

COVEY_DEVICE Pack<4> relu_of(Pack<4> values) {
  COVEY_UNROLL
  for (int i = 0; i < 4; ++i) values[i] = relu_of(values[i]);
  return values;
}

COVEY_DEVICE Pack<4> gated(Pack<4> values, Pack<4> gates) {
  COVEY_UNROLL
  for (int i = 0; i < 4; ++i) values[i] = gated(values[i], gates[i]);
  return values;
}

template <int kCount>
COVEY_DEVICE Pack<kCount> where_chosen(Pack<kCount> values, Pack<kCount> choices, float position) {
  COVEY_UNROLL
  for (int i = 0; i < kCount; ++i) values[i] = covey::where_chosen(values[i], choices[i], position);
  return values;
}

template <int kCount>
COVEY_DEVICE void keep_larger(Pack<kCount> values, float position, Pack<kCount>& best,
                              Pack<kCount>& choices) {
  COVEY_UNROLL
  for (int i = 0; i < kCount; ++i) covey::keep_larger(values[i], position, best[i], choices[i]);
}

template <int kCount>
COVEY_DEVICE Pack<kCount> load(const float* source) {
  return *reinterpret_cast<const Pack<kCount>*>(source);
}

template <int kCount>
COVEY_DEVICE void store(float* target, const Pack<kCount>& pack) {
  *reinterpret_cast<Pack<kCount>*>(target) = pack;
}

// On the GPU each client has scratch memory of its own.
COVEY_DEVICE Cursor cursor_of(const Frame& frame, int index) {
  return {&frame.slots[index], index, index};
}

// Kernels of kThreads threads stride over their work, so any number of blocks covers it.
COVEY_DEVICE int first_item() {
  return hw::block_x() * kThreads + hw::thread();
}
COVEY_DEVICE int item_stride() {
  return hw::blocks_x() * kThreads;
}

}  // namespace covey::cuda
