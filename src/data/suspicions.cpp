#include "data/suspicions.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "base/text.h"

namespace covey {
namespace {

// Ranges this far apart are seldom chance, and are what a missed division by 255 gives.
constexpr float kSuspiciousRatio = 50;

// On average. With fewer, a class of one example is no surprise.
constexpr int kFewestPerClass = 5;

template <class Stored>
ValueRange range_of(const Dataset& dataset, const Examples& examples, float unit) {
  const std::span values(reinterpret_cast<const Stored*>(examples.values.data()),
                         examples.values.size() / sizeof(Stored));
  const size_t channels = dataset.shape[0];
  std::vector<Stored> lows(values.begin(), values.begin() + channels);
  std::vector<Stored> highs = lows;
  for (size_t start = 0; start < values.size(); start += channels) {
    for (size_t channel = 0; channel < channels; ++channel) {
      lows[channel] = std::min(lows[channel], values[start + channel]);
      highs[channel] = std::max(highs[channel], values[start + channel]);
    }
  }
  ValueRange range{INFINITY, -INFINITY};
  for (size_t channel = 0; channel < channels; ++channel) {
    const auto seen = [&](Stored value) {
      return (value * unit - dataset.mean[channel]) / dataset.deviation[channel];
    };
    range = {std::min(range.low, seen(lows[channel])), std::max(range.high, seen(highs[channel]))};
  }
  return range;
}

void find_twins(const std::vector<std::string>& names, const char* kind, std::vector<std::string>& warnings) {
  std::map<std::string, const std::string*> seen;
  for (const std::string& name : names) {
    const auto [twin, is_new] = seen.emplace(lower_case(name), &name);
    // Single letters, as in handwriting, differ by their case.
    if (is_new || name.size() == 1) continue;
    warnings.push_back(fmt::format("{} and {} are two {}, though they differ only in letter case",
                                   in_quotes(*twin->second), in_quotes(name), kind));
    return;
  }
}

// A misspelt label becomes a class of its own, with one example.
void find_lone_class(const Dataset& dataset, std::vector<std::string>& warnings) {
  if (dataset.class_names.size() < 3 || dataset.train.count() < kFewestPerClass * dataset.classes) return;
  std::vector<int> sizes(std::max<size_t>(dataset.class_names.size(), dataset.classes));
  for (const int32_t label : dataset.train.labels) ++sizes[label];
  const size_t lone = std::ranges::find(sizes, 1) - sizes.begin();
  if (lone >= dataset.class_names.size()) return;
  warnings.push_back(fmt::format("the class {} has only one training example; check its spelling",
                                 in_quotes(dataset.class_names[lone])));
}

// A row of totals, or ids taken for labels, makes classes that no example has.
void find_empty_classes(const Dataset& dataset, std::vector<std::string>& warnings) {
  if (dataset.classes < 4 || dataset.train.count() < dataset.classes) return;
  std::vector<bool> present(dataset.classes);
  for (const int32_t label : dataset.train.labels) present[label] = true;
  const auto count = std::ranges::count(present, true);
  if (2 * count >= dataset.classes) return;
  warnings.push_back(fmt::format(
      "only {} of the {} classes have training examples; check the labels, and that no row holds totals",
      count, dataset.classes));
}

// What is left of uint8 runs from 0 to 1.
void find_pixel_units(const Dataset& dataset, std::vector<std::string>& warnings) {
  if (!dataset.train.is_uint8 ||
      std::max(std::ranges::max(dataset.mean), std::ranges::max(dataset.deviation) / 4) <= 1) {
    return;
  }
  warnings.emplace_back(
      "data.mean and data.std look like pixel values, but apply after uint8 is divided by 255; divide them "
      "too");
}

}  // namespace

ValueRange value_range(const Dataset& dataset, const Examples& examples) {
  return examples.is_uint8 ? range_of<uint8_t>(dataset, examples, 1.0F / 255)
                           : range_of<float>(dataset, examples, 1);
}

std::vector<std::string> suspicions(const Dataset& dataset) {
  std::vector<std::string> warnings;
  find_twins(dataset.class_names, "classes", warnings);
  find_lone_class(dataset, warnings);
  find_empty_classes(dataset, warnings);
  find_pixel_units(dataset, warnings);
  std::vector<std::string> clients;
  for (int client = 0; client < dataset.clients.count() && dataset.partition.empty(); ++client) {
    const std::string name = lower_case(clients.emplace_back(dataset.clients.name(client)));
    if (dataset.clients.size(client) == 1 &&
        (name == "total" || name == "sum" || name == "mean" || name == "average")) {
      warnings.push_back(fmt::format("the client {} has one row, and may be a spreadsheet's summary",
                                     in_quotes(clients.back())));
    }
  }
  find_twins(clients, "clients", warnings);
  if (dataset.train.count() == 0 || dataset.test.count() == 0) return warnings;

  std::vector<bool> trained(std::max(dataset.classes, 1));
  for (const int32_t label : dataset.train.labels) trained[label] = true;
  const auto unseen =
      std::ranges::find_if(dataset.test.labels, [&](int32_t label) { return !trained[label]; });
  if (unseen != dataset.test.labels.end()) {
    warnings.push_back(
        fmt::format("class {} is in the test data but not in the training data; check that both number their "
                    "labels alike",
                    *unseen));
  }

  if (dataset.train.is_uint8 == dataset.test.is_uint8) return warnings;
  const ValueRange train = value_range(dataset, dataset.train);
  const ValueRange test = value_range(dataset, dataset.test);
  const float ratio = (train.high - train.low) / (test.high - test.low);
  if (ratio > kSuspiciousRatio || ratio < 1 / kSuspiciousRatio) {
    warnings.push_back(
        fmt::format("training values run from {:.3g} to {:.3g}, but test values from {:.3g} to {:.3g}; only "
                    "uint8 is divided by 255, so save both as one type",
                    train.low, train.high, test.low, test.high));
  }
  return warnings;
}

}  // namespace covey
