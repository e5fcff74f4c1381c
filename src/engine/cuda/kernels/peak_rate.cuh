// Multiplies in registers alone, to measure the rate that no product can pass.
#pragma once

#include "engine/cuda/kernels/pack.cuh"

namespace covey::cuda {

template <class Step>
COVEY_DEVICE void repeat_on_chains(const PeakRateArguments& args, Step step) {
  float sums[kPeakRateChains][4];
  COVEY_UNROLL
  for (int i = 0; i < 4 * kPeakRateChains; ++i) sums[i / 4][i % 4] = static_cast<float>(hw::thread() + i);
  COVEY_UNROLL_FOUR
  for (int turn = 0; turn < args.turns; ++turn) {
    COVEY_UNROLL
    for (auto& chain : sums) step(chain);
  }
  float total = 0;
  COVEY_UNROLL
  for (int i = 0; i < 4 * kPeakRateChains; ++i) total += sums[i / 4][i % 4];
  if (args.out != nullptr) *args.out = total;
}

COVEY_KERNEL(peak_rate, PeakRateArguments, kThreads, 2) {
  const float factor = 1 / static_cast<float>(hw::thread() + 2);
#if COVEY_TENSOR_CORES
  const uint32_t bits = hw::bits_of(factor);
  const uint32_t a[4] = {bits, bits, bits, bits};
  const uint32_t b[2] = {bits, bits};
  if (args.precision == Precision::Tf32)
    return repeat_on_chains(args, [&](float(&sums)[4]) { hw::mma_tf32(sums, a, b); });
  if (args.precision == Precision::Bf16)
    return repeat_on_chains(args, [&](float(&sums)[4]) { hw::mma_bf16(sums, a, b); });
#endif
  repeat_on_chains(args, [&](float(&sums)[4]) {
    COVEY_UNROLL
    for (float& sum : sums) sum = sum * factor + factor;
  });
}

}  // namespace covey::cuda
