// How much of a program's metrics a server takes from one site.
#pragma once

#include "federation/metrics.h"

namespace covey::net {

constexpr int kMostMetrics = 1000;
constexpr int kMostMetricValues = 100000;
constexpr size_t kLongestMetricName = 200;

// Moves what a server would refuse to `left_out`, so that it does not cost the site its update. The loss and
// the accuracy have the first claim, and then the shortest.
Metrics within_limits(const Metrics& metrics);

}  // namespace covey::net
