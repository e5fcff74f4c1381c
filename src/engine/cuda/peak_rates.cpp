#include <algorithm>

#include "base/units.h"
#include "engine/cuda/cuda_device.h"

namespace covey::cuda {
namespace {

double operations_rate(CudaDevice& gpu) {
  const Target& target = gpu.target();
  const int blocks = 2 * target.multiprocessors;
  const double each_call = target.precision == Precision::Fp32   ? 4 * kWarp
                           : target.precision == Precision::Tf32 ? 16 * 8 * 8
                                                                 : 16 * 8 * 16;
  constexpr int kWarps = kThreads / kWarp;
  // Long enough for the clocks to rise.
  for (int turns = 4;; turns *= 4) {
    const double seconds = gpu.launcher().time_repeats({make_launch(
        "peak_rate", {static_cast<unsigned>(blocks)}, PeakRateArguments{nullptr, turns, target.precision})});
    if (seconds > 5e-3 || turns > 1 << 24)
      return 2 * each_call * kPeakRateChains * turns * blocks * kWarps / seconds;
  }
}

double bytes_rate(CudaDevice& gpu) {
  const int64_t bytes = std::min({gpu.free_bytes() / 2, gpu.stream().gpu().total_bytes / 64, 512 * kMiB});
  const Memory source = gpu.allocate(bytes);
  const Memory target = gpu.allocate(bytes);
  gpu.zero(source.get(), bytes);
  double least = HUGE_VAL;
  for (int sample = 0; sample < 5; ++sample) {
    least = std::min(least, time_queued(gpu.stream(), [&] {
                       gpu.stream().copy_within(target.get(), source.get(), bytes);
                     }));
  }
  return 2 * static_cast<double>(bytes) / least;
}

}  // namespace

PeakRates measure_peak_rates(CudaDevice& gpu) {
  return {operations_rate(gpu), bytes_rate(gpu)};
}

}  // namespace covey::cuda
