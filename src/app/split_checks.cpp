#include "app/split_checks.h"

#include <algorithm>

#include "app/read_splits.h"
#include "base/error.h"
#include "base/log.h"
#include "base/text.h"
#include "base/units.h"

namespace covey {

// A library numbers the classes that it happens to find.
void require_same_numbers(const DataSpec& spec, const std::vector<std::string>& earlier,
                          const std::vector<std::string>& names, const std::string& role) {
  const std::vector<std::string>& known = spec.class_names.empty() ? earlier : spec.class_names;
  bool differs = spec.site && !names.empty() && known.empty() && spec.positive.empty() &&
                 spec.classes > std::ssize(names);
  for (size_t number = 0; number < names.size() && spec.positive.empty(); ++number) {
    const auto place = std::ranges::find(known, lower_case(names[number]), lower_case);
    differs = differs || (place != known.end() && place - known.begin() != static_cast<ptrdiff_t>(number));
  }
  if (!differs) return;
  throw bad_input(
      fmt::format("data.{} numbers its classes as {}, and the job or its training data as {}", role,
                  first_few(names),
                  known.empty() ? fmt::format("0 to {}", spec.classes - 1) : first_few(known)),
      "number them alike, or give the labels as names; an ImageFolder needs a folder for every class");
}

void check_partition(const DataSpec& spec, const Split& split) {
  if (split.client && spec.partition) {
    throw bad_input(fmt::format("{} already names the clients, so data.partition and --clients do not apply",
                                split.client->origin),
                    "remove one or the other; `cohort` sets how many clients train in a round");
  }
  const std::vector<std::string>& unused = split.reading.fields.unused;
  if (holds_arrays(split.reading) && !split.client && !spec.partition && !unused.empty()) {
    log::warning(fmt::format("{} has no array 'client', so its examples are split at random; {}: {}",
                             spec.train->paths[0].string(),
                             spec.takes_named_arrays ? "it also has" : "these arrays are not used",
                             first_few(unused)));
  }
}

// Where the data has no columns to choose from, data.features only names its values.
void check_features(const DataSpec& spec, const Split& split) {
  const int64_t width = element_count(split.x.shape) / split.x.shape[0];
  if (spec.features.empty() || spec.text || !split.reading.fields.features.empty() ||
      input_count(spec) == width) {
    return;
  }
  throw bad_input(
      fmt::format("data.features lists {}, but {} has {} for each example, and no columns to choose from",
                  format_count(std::ssize(spec.features), "name"), split.x.origin,
                  format_count(width, "value")),
      "remove data.features, or list a name for each value");
}

// Hugging Face's models shift such labels themselves. Here the model would learn to copy its input.
void refuse_unshifted(const Examples& examples, int ignored, const std::string& role) {
  const std::span ids(reinterpret_cast<const float*>(examples.values.data()),
                      examples.values.size() / sizeof(float));
  const auto is_copy = [&](float label, float id) {
    return label == id || label == static_cast<float>(ignored);
  };
  if (examples.is_uint8 || examples.targets.empty() || !std::ranges::equal(examples.targets, ids, is_copy))
    return;
  throw bad_input(
      fmt::format("the labels of data.{} are its input_ids, and Covey does not shift them", role),
      fmt::format("to predict the next token, give the ids moved one place to the left, with {} at the end",
                  ignored));
}

}  // namespace covey
