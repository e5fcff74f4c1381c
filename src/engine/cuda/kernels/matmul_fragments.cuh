// A warp's share of one operand, as the tensor cores take it: fragments of 8 rows (or columns) by 8 of k.
// Lane 4g + t holds row g of each, at k = t and k = t + 4.
#pragma once

#include "engine/cuda/kernels/pack.cuh"

namespace covey::cuda {

COVEY_DEVICE int lane_group() {
  return hw::thread() % kWarp / 4;
}
COVEY_DEVICE int lane_member() {
  return hw::thread() % 4;
}

// For two fragments whose k is contiguous, with one instruction. Lane i gives the start of row i % 16, moved
// on by four floats if i is 16 or more.
template <int kCount>
COVEY_DEVICE void read_pair(const float* row, int first, float (&values)[kCount][2]) {
  float loaded[4];
  hw::load_matrices(loaded, row);
  COVEY_UNROLL
  for (int e = 0; e < 4; ++e) values[first + e % 2][e / 2] = loaded[e];
}

// kCount fragments in shared memory, with rows or steps of k kStride apart.
template <int kCount, bool kKContiguous, int kStride>
struct Fragments {
  static constexpr bool kIsRounded = false;

  // Where rows are contiguous, neighbours go to different fragments, so that one load serves several.
  static constexpr int kRun = kKContiguous ? 1 : smaller(kCount, 4);

  const float* data;

  // Which of the warp's rows is row `g` of a fragment.
  static COVEY_DEVICE int row_of(int fragment, int g) {
    return fragment / kRun * 8 * kRun + g * kRun + fragment % kRun;
  }

  COVEY_DEVICE float at(int fragment, int g, int k) const {
    return data[kKContiguous ? row_of(fragment, g) * kStride + k : k * kStride + row_of(fragment, g)];
  }

  COVEY_DEVICE void read(int k, float (&values)[kCount][2]) const {
    if constexpr (kKContiguous) {
      const float* own = data + (hw::thread() % 16 * kStride + hw::thread() % kWarp / 16 * 4);
      COVEY_UNROLL
      for (int first = 0; first < kCount; first += 2) {
        read_pair(own + (8 * first * kStride + k), first, values);
      }
    } else {
      const float* own = data + (lane_member() * kStride + lane_group() * kRun);
      COVEY_UNROLL
      for (int turn = 0; turn < 2 * kCount / kRun; ++turn) {
        const int first = turn / 2 * kRun;
        const Pack<kRun> run = load<kRun>(own + ((k + turn % 2 * 4) * kStride + 8 * first));
        COVEY_UNROLL
        for (int i = 0; i < kRun; ++i) values[first + i][turn % 2] = run[i];
      }
    }
  }
};

#if COVEY_TENSOR_CORES
// The registers of one multiplication, which takes 8 of k in TF32 and 16 in bf16. The order within those 16
// is not the tensor cores' own, which changes nothing, as both operands have it.
template <Precision kPrecision, int kCount, class Source>
COVEY_DEVICE void read_factors(const Source& source, int k, uint32_t (&factors)[kCount][2]) {
  float values[kCount][2];
  COVEY_UNROLL
  for (int half = 0; half < (kPrecision == Precision::Bf16 ? 2 : 1); ++half) {
    source.read(k + 8 * half, values);
    COVEY_UNROLL
    for (int i = 0; i < kCount; ++i) {
      if constexpr (kPrecision == Precision::Bf16) {
        factors[i][half] = hw::to_bf16_pair(values[i][0], values[i][1]);
      } else {
        factors[i][0] = Source::kIsRounded ? hw::bits_of(values[i][0]) : hw::to_tf32(values[i][0]);
        factors[i][1] = Source::kIsRounded ? hw::bits_of(values[i][1]) : hw::to_tf32(values[i][1]);
      }
    }
  }
}
#endif

}  // namespace covey::cuda
