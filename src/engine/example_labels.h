#pragma once

#include "data/dataset.h"

namespace covey {

// The classes or targets of those examples, one after another.
inline std::vector<float> labels_of(const Examples& examples, std::span<const int32_t> chosen) {
  const int64_t width = examples.count() > 0 ? std::ssize(examples.targets) / examples.count() : 0;
  std::vector<float> labels;
  for (const int32_t example : chosen) {
    if (width == 0) labels.push_back(static_cast<float>(examples.labels[example]));
    labels.insert(labels.end(), examples.targets.begin() + example * width,
                  examples.targets.begin() + (example + 1) * width);
  }
  return labels;
}

// For each of the dataset's classes. Empty if it has none.
inline std::vector<float> label_counts(const Dataset& dataset, std::span<const int32_t> chosen) {
  std::vector<float> counts(dataset.classes);
  for (const float label : labels_of(dataset.train, chosen)) {
    if (label >= 0 && label < static_cast<float>(dataset.classes)) ++counts[static_cast<size_t>(label)];
  }
  return counts;
}

}  // namespace covey
