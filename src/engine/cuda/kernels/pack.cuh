// One or four floats, moved with a single instruction.
#pragma once

#include "engine/cuda/kernels/arguments.h"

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
