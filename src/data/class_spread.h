// How the classes spread over the clients.
#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <vector>

#include "base/quantile.h"
#include "data/dataset.h"

namespace covey {

template <class T>
struct Quantiles {
  T least{};
  double median = 0;
  T most{};
};

// There must be at least one value.
template <class T>
Quantiles<T> quantiles_of(std::vector<T> values) {
  std::ranges::sort(values);
  return {values.front(), quantile(values, 0.5), values.back()};
}

Quantiles<int> size_quantiles(const Clients& clients);

struct ClassSpread {
  std::vector<int> totals;                        // of each class
  std::vector<std::map<int32_t, int>> by_client;  // only the classes that a client has
  Quantiles<int> classes_held;                    // by one client
  Quantiles<double> largest_share;                // of a client's examples that are in one class
};

// Of the training data, which must have clients and classes.
ClassSpread class_spread(const Dataset& dataset);

}  // namespace covey
