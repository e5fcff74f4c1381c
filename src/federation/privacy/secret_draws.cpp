#include "federation/privacy/secret_draws.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "base/portable.h"

namespace covey {
namespace {

constexpr uint32_t kCohortStream = 0;
constexpr uint32_t kFirstNoiseStream = 1;
constexpr uint32_t kCountStream = UINT32_MAX;
constexpr int64_t kValuesPerStream = 1 << 14;

// Marsaglia and Tsang's method: the half bell is covered by layers of equal area, and a point in a random
// one is kept if it is under the curve. No tail is cut off.
class Ziggurat {
 public:
  Ziggurat() {
    const double area = kTailStart * bell(kTailStart) +
                        std::sqrt(std::numbers::pi / 2) * std::erfc(kTailStart / std::numbers::sqrt2);
    // The lowest layer is widened to stand for the tail too.
    widths_[0] = area / bell(kTailStart);
    widths_[1] = kTailStart;
    for (int layer = 1; layer + 1 < kLayers; ++layer) {
      widths_[layer + 1] = std::sqrt(-2 * std::log(bell(widths_[layer]) + area / widths_[layer]));
    }
  }

  double draw(SecretStream& stream) const {
    while (true) {
      // The layer and the position come from different bits.
      const uint64_t bits = stream.bits();
      const uint64_t layer = bits % kLayers;
      const double x =
          (static_cast<double>(static_cast<int64_t>(bits) >> 11) + 0.5) * 0x1p-52 * widths_[layer];
      if (std::abs(x) < widths_[layer + 1]) return x;
      if (layer == 0) return std::copysign(draw_tail(stream), x);
      if (std::lerp(bell(widths_[layer]), bell(widths_[layer + 1]), stream.uniform()) < bell(x)) return x;
    }
  }

 private:
  static constexpr int kLayers = 256;
  static constexpr double kTailStart = 3.6541528853610088;  // makes the last layer end at the bell's top

  static double bell(double x) { return std::exp(-x * x / 2); }

  static double draw_tail(SecretStream& stream) {
    while (true) {
      const double beyond = -std::log(stream.uniform()) / kTailStart;
      if (-2 * std::log(stream.uniform()) > beyond * beyond) return kTailStart + beyond;
    }
  }

  std::array<double, kLayers + 1> widths_{};
};

}  // namespace

std::vector<int> draw_poisson_cohort(int population, double rate, const SecretKey& key, int round) {
  SecretStream stream(key, round, kCohortStream);
  // The gaps between those drawn are geometric.
  const auto gap = [&] { return rate < 1 ? std::floor(std::log(stream.uniform()) / std::log1p(-rate)) : 0; };
  std::vector<int> clients;
  double next = gap();
  while (next < population) {
    clients.push_back(static_cast<int>(next));
    next += 1 + gap();
  }
  return clients;
}

double draw_count_noise(const SecretKey& key, int round) {
  SecretStream stream(key, round, kCountStream);
  return Ziggurat().draw(stream);
}

void draw_noise(std::span<float> noise, double deviation, const SecretKey& key, int round, int threads) {
  static const Ziggurat normal;
  const int64_t pieces = ceil_div(std::ssize(noise), kValuesPerStream);
#pragma omp parallel for num_threads(threads) schedule(dynamic) if (pieces > 1)
  for (int64_t piece = 0; piece < pieces; ++piece) {
    SecretStream stream(key, round, kFirstNoiseStream + piece);
    const int64_t end = std::min(std::ssize(noise), (piece + 1) * kValuesPerStream);
    for (int64_t at = piece * kValuesPerStream; at < end; ++at) {
      noise[at] = static_cast<float>(deviation * normal.draw(stream));
    }
  }
}

}  // namespace covey
