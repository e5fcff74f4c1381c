#include "record/report/series.h"

#include <algorithm>
#include <cmath>

namespace covey::report {
namespace {

Bucket merged(const Bucket& one, const Bucket& other) {
  const int64_t count = one.count + other.count;
  const double share = static_cast<double>(other.count) / static_cast<double>(count);
  return {std::lerp(one.round, other.round, share), std::lerp(one.mean, other.mean, share),
          std::min(one.low, other.low), std::max(one.high, other.high), count};
}

}  // namespace

void Series::add(int round, double value) {
  const Bucket point{static_cast<double>(round), value, value, value};
  if (!buckets_.empty() && buckets_.back().count < width_) {
    buckets_.back() = merged(buckets_.back(), point);
    return;
  }
  if (buckets_.size() == most_) {
    for (size_t index = 0; index < most_ / 2; ++index) {
      buckets_[index] = merged(buckets_[2 * index], buckets_[2 * index + 1]);
    }
    buckets_.resize(most_ / 2);
    width_ *= 2;
  }
  buckets_.push_back(point);
}

}  // namespace covey::report
