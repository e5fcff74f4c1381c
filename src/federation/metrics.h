// How well a model does.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>

namespace covey {

// Sums rather than means, so that metrics combine exactly.
struct Metrics {
  double loss_sum = 0;
  int64_t correct = 0;
  int64_t count = 0;   // of examples
  int64_t judged = 0;  // of predictions that are either right or wrong

  double loss() const { return loss_sum / static_cast<double>(count); }
  bool has_accuracy() const { return judged > 0; }
  double accuracy() const { return static_cast<double>(correct) / static_cast<double>(judged); }

  Metrics& operator+=(const Metrics& other) {
    loss_sum += other.loss_sum;
    correct += other.correct;
    count += other.count;
    judged += other.judged;
    return *this;
  }
};

// Of the clients' accuracies or, where there are none, their losses. Each client counts once.
struct Spread {
  int clients = 0;
  double mean = 0;
  double deviation = 0;
  double min = 0;
  double tenth_percentile = 0;
  double median = 0;
  double max = 0;
};

// Clients with no examples are left out. There must be another.
Spread spread_across(std::span<const Metrics> clients);

// On test data.
struct Score : Metrics {
  std::optional<Spread> spread = {};  // if that data names clients
};

}  // namespace covey
