#include "record/round_times.h"

#include <algorithm>
#include <cmath>

namespace covey {
namespace {

constexpr double kLogStep = 0.005;

}  // namespace

void RoundTimes::add(double seconds) {
  ++counts[static_cast<int>(std::lround(std::log(std::max(seconds, 1e-9)) / kLogStep))];
}

std::optional<double> RoundTimes::median() const {
  int64_t total = 0;
  for (const auto& [bucket, count] : counts) total += count;
  if (total == 0) return std::nullopt;
  const auto ranked = [&](int64_t rank) {
    auto entry = counts.begin();
    for (; rank >= entry->second; ++entry) rank -= entry->second;
    return std::exp(entry->first * kLogStep);
  };
  return (ranked((total - 1) / 2) + ranked(total / 2)) / 2;
}

}  // namespace covey
