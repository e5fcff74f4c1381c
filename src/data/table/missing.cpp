#include "data/table/missing.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/error.h"
#include "base/text.h"
#include "base/units.h"

namespace covey {
namespace {

using Kind = MissingRule::Kind;

float median_of(std::vector<float>& values) {
  const auto middle = values.begin() + std::ssize(values) / 2;
  std::ranges::nth_element(values, middle);
  return values.size() % 2 == 1 ? *middle : std::midpoint(*std::max_element(values.begin(), middle), *middle);
}

std::vector<float> learn(std::span<const float> values, const std::vector<Field>& features, Kind kind,
                         const std::string& origin) {
  std::vector<float> fills;
  std::vector<float> present;
  for (size_t feature = 0; feature < features.size(); ++feature) {
    present.clear();
    for (size_t at = feature; at < values.size(); at += features.size()) {
      if (!std::isnan(values[at])) present.push_back(values[at]);
    }
    if (present.empty()) {
      throw bad_input(
          fmt::format("{}: column {} has no value in any row", origin, in_quotes(features[feature].name)),
          "leave it out with `ignore` beside `path`");
    }
    fills.push_back(kind == Kind::Median
                        ? median_of(present)
                        : static_cast<float>(std::accumulate(present.begin(), present.end(), 0.0) /
                                             static_cast<double>(present.size())));
  }
  return fills;
}

std::vector<float> fill_values(std::span<const float> values, const std::vector<Field>& features,
                               const SplitSource& source, const std::string& origin) {
  std::vector<float> fills = source.missing.values;
  if (source.missing.kind != Kind::Given) {
    if (source.role == "train") return learn(values, features, source.missing.kind, origin);
    if (source.training == nullptr || !source.training->table) {
      throw bad_input(
          "data.missing: a mean or a median is learnt from a table of training data, and there is none",
          "use the job.yaml of the run, which holds the values that were learnt");
    }
    fills = source.training->fill_values;
  }
  if (fills.size() == 1) fills.assign(features.size(), float{fills[0]});
  if (fills.size() == features.size()) return fills;
  throw bad_input(fmt::format("data.missing: found {} values, but {} has {}", fills.size(), origin,
                              format_count(std::ssize(features), "feature")),
                  "give one number, or one for each feature");
}

}  // namespace

void fill_missing(Array& x, const SplitSource& source, Reading& reading) {
  if (source.missing.kind == Kind::Refuse || source.missing.kind == Kind::Drop) return;
  const std::span values(reinterpret_cast<float*>(x.bytes.data()), x.bytes.size() / sizeof(float));
  reading.fill_values = fill_values(values, reading.fields.features, source, x.origin);
  const size_t width = reading.fill_values.size();
  reading.filled.resize(width);
  for (size_t at = 0; at < values.size(); ++at) {
    if (!std::isnan(values[at])) continue;
    values[at] = reading.fill_values[at % width];
    ++reading.filled[at % width];
    reading.gaps.resize(values.size());
    reading.gaps[at] = true;
  }
}

}  // namespace covey
