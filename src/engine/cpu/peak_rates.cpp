#include <algorithm>
#include <numeric>

#include "base/clock.h"
#include "engine/cpu/cpu_device.h"
#include "engine/cpu/storage.h"
#include "engine/cpu/thread_pool.h"

namespace covey::cpu {
namespace {

constexpr int kSamples = 12;

// The sum of each thread's best rate, while all run `work`, which returns how much it did.
double best_rate(int threads, const std::function<int64_t()>& work) {
  BusyNanoseconds unused{0};
  std::vector<double> rates(threads);
  ThreadPool(threads, unused).run_lanes(threads, [&](int lane) {
    for (int sample = 0; sample < kSamples; ++sample) {
      const Stopwatch watch;
      const auto done = static_cast<double>(work());
      rates[lane] = std::max(rates[lane], done / watch.seconds());
    }
  });
  return std::reduce(rates.begin(), rates.end());
}

}  // namespace

PeakRates measure_peak_rates(int threads) {
  const Simd& simd = chosen_simd();
  const auto stream = [&] {
    constexpr int kFloats = 2048;
    constexpr int kTurns = 20000;
    thread_local std::vector<float> storage;
    float* floats = zeroed(storage, 2 * int64_t{kFloats});
    for (int turn = 0; turn < kTurns; ++turn) simd.add_scaled(floats, 1, floats + kFloats, nullptr, kFloats);
    return int64_t{kTurns} * 3 * kFloats * kFloatBytes;
  };
  return {best_rate(threads, [&] { return 2 * simd.spin(200000); }), best_rate(threads, stream)};
}

}  // namespace covey::cpu
