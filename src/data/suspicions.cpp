#include "data/suspicions.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/text.h"
#include "tensor/element_type.h"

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

// Each example's largest magnitude, in ascending order.
std::vector<float> peaks_of(const Examples& examples) {
  constexpr int kSampled = 2000;
  std::vector<float> peaks;
  const ElementType type = examples.is_uint8 ? kUint8 : kFloat32;
  std::vector<float> values(examples.example_bytes / type.bytes);
  for (int64_t example = 0; example < examples.count(); example += 1 + examples.count() / kSampled) {
    convert(type, &examples.values[example * examples.example_bytes], std::span(values));
    const auto [low, high] = std::ranges::minmax(values);
    peaks.push_back(std::max(-low, high) / (examples.is_uint8 ? 255.0F : 1.0F));
  }
  std::ranges::sort(peaks);
  return peaks;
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
  if (dataset.has_class_labels() && dataset.classes != dataset.tokens) {
    find_lone_class(dataset, warnings);
    find_empty_classes(dataset, warnings);
  }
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
  if (dataset.train.count() == 0 || dataset.test.count() == 0 || dataset.has_class_targets) return warnings;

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
  return warnings;
}

void refuse_unlike_scales(const Dataset& dataset) {
  constexpr int kFewestCompared = 5;
  if (std::min(dataset.train.count(), dataset.test.count()) <
      (dataset.shape.size() > 1 ? 1 : kFewestCompared))
    return;
  const std::vector<float> train = peaks_of(dataset.train);
  const std::vector<float> test = peaks_of(dataset.test);
  const auto dwarfs = [](const std::vector<float>& large, const std::vector<float>& small) {
    const float usual = large[large.size() / 2];
    return small.back() > 0 && usual > kSuspiciousRatio * small[small.size() / 2] && usual > 4 * small.back();
  };
  if (!dwarfs(train, test) && !dwarfs(test, train)) return;
  throw bad_input(
      fmt::format("a training example's values typically reach {:.3g}, but a test example's reach {:.3g}",
                  train[train.size() / 2], test[test.size() / 2]),
      "save both on one scale and in one type; only uint8 pixels are divided by 255");
}

}  // namespace covey
