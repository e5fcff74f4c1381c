#include "data/targets.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "base/error.h"
#include "base/log.h"
#include "base/machine.h"
#include "base/text.h"
#include "base/units.h"
#include "data/gather.h"
#include "data/spellings.h"

namespace covey {
namespace {

int64_t width_of(const Array& y) {
  return element_count(y.shape) / y.shape[0];
}

void require_one_value(const Column& y, const char* hint) {
  if (width_of(y) == 1) return;
  throw bad_input(
      fmt::format("{} has shape {}, expected one value for each example", y.origin, to_string(y.shape)),
      hint);
}

// Whatever is not listed becomes 0, so a slip in spelling would change labels in silence.
void check_spelling(const Column& y, const std::vector<std::string>& positive, bool must_occur) {
  const std::vector<std::string> labels = distinct_texts(y);
  const NameIndex listed(positive);
  std::vector<bool> occurs(positive.size());
  for (const std::string& label : labels) {
    if (const std::optional<int32_t> place = listed.find(label)) occurs[*place] = true;
  }
  for (size_t index = 0; index < positive.size(); ++index) {
    const auto twin = std::ranges::find_if(labels, [&](const std::string& label) {
      return lower_case(label) == lower_case(positive[index]) && !listed.find(label);
    });
    if (twin != labels.end()) {
      log::warning(fmt::format("{} has {}, which counts as negative though data.positive lists {}", y.origin,
                               in_quotes(*twin), in_quotes(positive[index])));
    } else if (must_occur && positive.size() > 1 && !occurs[index]) {
      log::warning(
          fmt::format("data.positive lists {}, which {} never has", in_quotes(positive[index]), y.origin));
    }
  }
}

// The place of the 1 in each row, if the rest are all 0.
std::optional<Column> from_one_hot(const Column& y) {
  const int64_t width = width_of(y);
  if (y.type.is_text() || y.shape.size() != 2 || width < 2) return std::nullopt;
  Column labels{{y.origin, kInt64, {y.shape[0]}, {}}, y.locate};
  std::vector<float> row(width);
  for (int64_t example = 0; example < y.shape[0]; ++example) {
    convert(y.type, &y.bytes[example * width * y.type.bytes], std::span(row));
    const int64_t place = std::ranges::find(row, 1) - row.begin();
    if (place == width || std::ranges::count(row, 0) != width - 1) return std::nullopt;
    append(labels, place);
  }
  return labels;
}

Column binarised(const Column& y, const std::vector<std::string>& positive, bool must_occur) {
  require_one_value(y, "remove data.positive, or name one label");
  Column result{{y.origin, kUint8, {y.shape[0]}, {}}, y.locate};
  const auto add = [&](bool is_positive) { result.bytes.push_back(static_cast<std::byte>(is_positive)); };
  if (y.type.is_text()) {
    check_spelling(y, positive, must_occur);
    const NameIndex wanted(positive);
    for (const std::string& label : texts_of(y)) add(wanted.find(label).has_value());
  } else {
    std::set<double> wanted;
    for (const std::string& label : positive) {
      const double number = parse_number(label).value_or(NAN);
      if (!std::isnan(number)) wanted.insert(number);
    }
    const std::vector<double> labels = y.as<double>();
    const bool are_binary_already = !wanted.contains(0) && !wanted.contains(1) &&
                                    std::set(labels.begin(), labels.end()) == std::set{0.0, 1.0};
    if (wanted.empty() || (are_binary_already && !must_occur)) {
      throw bad_input(
          fmt::format("{} has none of the labels in data.positive: {}", y.origin, printable(join(positive))),
          "write them as the data does");
    }
    for (const double label : labels) {
      if (std::isnan(label)) {
        throw bad_input(fmt::format("{} has a NaN {}", y.origin, y.place(std::ssize(result.bytes))),
                        "remove such examples, or correct them");
      }
      add(wanted.contains(label));
    }
  }
  return result;
}

// A price or an id as the label would make a class of every value, and of those between.
void refuse_measurements(const Column& y, const std::vector<int32_t>& labels) {
  constexpr int64_t kFewClasses = 100;
  const int64_t classes = std::ranges::max(labels) + 1;
  if (classes <= kFewClasses) return;
  const int64_t present = std::ssize(std::set(labels.begin(), labels.end()));
  if (2 * present >= classes && 2 * present <= std::ssize(labels)) return;
  throw bad_input(
      fmt::format("{} would make {} for {}, so it looks like a measurement or an id", y.origin,
                  fmt::format("{} classes", classes), format_count(std::ssize(labels), "example")),
      "to predict a quantity, set loss: mse; or name another `label`; if these are classes, state "
      "data.classes");
}

}  // namespace

TargetReader::TargetReader(TargetRules rules, Dataset& dataset)
    : rules_(std::move(rules)), dataset_(dataset) {
  dataset_.class_names = rules_.class_names;
}

void TargetReader::read(Column y, Examples& examples) {
  const bool may_be_one_hot = rules_.kind == TargetKind::Class && !dataset_.has_class_targets;
  if (std::optional<Column> labels = may_be_one_hot ? from_one_hot(y) : std::nullopt) {
    const auto width = static_cast<int>(std::min(width_of(y), rules_.class_limit));
    if (rules_.positive.empty()) dataset_.classes = std::max(dataset_.classes, width);
    y = std::move(*labels);
  }
  if (!rules_.positive.empty()) {
    const bool is_training = is_first_ && &examples == &dataset_.train;
    y = binarised(y, rules_.positive, is_training);
    if (is_training && std::ranges::count(y.bytes, std::byte{1}) == 0) {
      const std::string lack = fmt::format("{} has none of the labels in data.positive: {}", y.origin,
                                           printable(join(rules_.positive)));
      if (!rules_.may_lack_positive) throw bad_input(lack, "write them as the data does");
      log::warning(lack + "; check that it spells them as the job does");
    }
  }
  settle_class_names(y);
  if (is_first_) {
    dataset_.label_shape.assign(y.shape.begin() + 1, y.shape.end());
    dataset_.labels_are_integers = !y.type.is_real();
  }
  if (are_class_targets(y)) {
    read_class_targets(y, examples);
  } else if (are_classes(y)) {
    read_classes(y, examples);
  } else {
    read_numbers(y, examples);
  }
  is_first_ = false;
}

void TargetReader::read_whole_masks(const Scans& scans) {
  if (scans.masks.empty() || rules_.kind == TargetKind::Quantity) return;
  const int64_t limit = rules_.kind == TargetKind::Probability ? 2 : rules_.class_limit;
  for (const ScanLayout& scan : scans.all) {
    for (const int label : std::span(scans.masks).subspan(scan.first, volume_of(scan.sides))) {
      if (label == rules_.ignored && rules_.kind != TargetKind::Probability) continue;
      if (label < 0 || label >= limit) {
        throw bad_input(fmt::format("the mask of {} has the label {}, expected 0 to {}", in_quotes(scan.name),
                                    label, limit - 1),
                        "number the classes from 0, and name a label that counts nowhere under loss.ignore");
      }
      if (dataset_.has_class_targets) dataset_.classes = std::max(dataset_.classes, label + 1);
    }
  }
}

bool TargetReader::are_class_targets(const Column& y) const {
  if (y.type.is_text()) return false;
  if (dataset_.has_class_targets) return true;
  if (rules_.kind == TargetKind::Any) return is_first_ && width_of(y) > 1 && !y.type.is_real();
  if (rules_.kind != TargetKind::Class) return false;
  if (width_of(y) > 1) return is_first_;
  // An ignored label among the classes is one of them. One below or above them all adds none.
  const std::vector<double> labels = y.as<double>();
  return std::ranges::count(labels, rules_.ignored) > 0 &&
         (rules_.ignored < 0 || std::ranges::max(labels) == rules_.ignored);
}

// A user's loss may take counts, or any other whole numbers.
bool TargetReader::are_classes(const Column& y) const {
  if (rules_.kind == TargetKind::Class || y.type.is_text()) return true;
  if (rules_.kind != TargetKind::Any) return false;
  if (dataset_.classes != 0 || !is_first_) return dataset_.target_width == 0;
  const std::vector<double> labels = y.as<double>();
  return !y.type.is_real() && std::ranges::min(labels) >= 0 &&
         std::ranges::max(labels) < std::min(std::ssize(labels), rules_.class_limit);
}

void TargetReader::read_class_targets(const Column& y, Examples& examples) {
  const int64_t width = width_of(y);
  if (width > INT32_MAX ||
      without_ones({y.shape.begin() + 1, y.shape.end()}) != without_ones(dataset_.label_shape)) {
    throw bad_input(fmt::format("{} has shape {}, and the training labels have shape {} for each example",
                                y.origin, to_string(y.shape), to_string(dataset_.label_shape)),
                    "give the training and test data the same labels");
  }
  require_room(static_cast<double>(element_count(y.shape)) * sizeof(float), y.origin, "use fewer examples");
  // Only the test data has labels that are ignored.
  if (!is_first_ && !dataset_.has_class_targets)
    dataset_.train.targets.assign(dataset_.train.labels.begin(), dataset_.train.labels.end());
  dataset_.has_class_targets = true;
  dataset_.target_width = static_cast<int>(width);
  examples.targets = y.as<float, LargeArray<float>>();
  examples.labels.assign(y.shape[0], 0);
  float largest = 1;
  for (int64_t place = 0; place < std::ssize(examples.targets); ++place) {
    const float label = examples.targets[place];
    const bool is_class =
        label >= 0 && label < static_cast<float>(rules_.class_limit) && label == std::trunc(label);
    if (label == static_cast<float>(rules_.ignored)) continue;
    if (is_class) largest = std::max(largest, label);
    if (is_class || rules_.kind == TargetKind::Any) continue;
    throw bad_input(fmt::format("{} has the label {} {}, expected a whole number from 0 to {}", y.origin,
                                label, y.place(place / width), rules_.class_limit - 1),
                    "name a label that counts nowhere under loss.ignore; one-hot labels need a single 1 in "
                    "each row, and for several targets, set `loss`");
  }
  dataset_.classes = std::max(dataset_.classes, static_cast<int>(largest) + 1);
}

void TargetReader::settle_class_names(const Column& y) {
  if (is_first_) first_was_text_ = y.type.is_text();
  if (!rules_.class_names.empty()) return;
  if (y.type.is_text() != first_was_text_) {
    throw bad_input(fmt::format("{} has {} labels, unlike the training data", y.origin,
                                y.type.is_text() ? "text" : "numbered"),
                    "save both alike, or list the names under data.classes in the order of their numbers");
  }
  if (is_first_ && y.type.is_text()) dataset_.class_names = class_names_in(y);
}

void TargetReader::read_classes(const Column& y, Examples& examples) {
  require_one_value(y,
                    "one-hot labels need a single 1 in each row; for several targets, set `loss`; otherwise "
                    "check that x and y are not swapped");
  if (rules_.kind == TargetKind::Quantity) {
    throw bad_input(fmt::format("{} holds text, and the loss mse needs numbers", y.origin),
                    "name a label that holds numbers, or set loss: cross_entropy");
  }
  examples.labels = to_labels(y, rules_.class_limit, dataset_.class_names);
  if (dataset_.classes == 0 && !rules_.trusts_labels && rules_.kind != TargetKind::Any)
    refuse_measurements(y, examples.labels);
  dataset_.classes = std::max({dataset_.classes, std::ranges::max(examples.labels) + 1, 2});
  if (rules_.kind == TargetKind::Class || rules_.kind == TargetKind::Any) return;
  if (dataset_.class_names.size() != 2) {
    throw bad_input(fmt::format("{} has {}, and binary_cross_entropy needs two", y.origin,
                                format_count(std::ssize(dataset_.class_names), "distinct label")),
                    "list those that count as 1 under data.positive, or set loss: cross_entropy");
  }
  dataset_.target_width = 1;
  examples.targets.assign(examples.labels.begin(), examples.labels.end());
}

void TargetReader::read_numbers(const Column& y, Examples& examples) {
  const int64_t width = width_of(y);
  if (width < 1 || width > INT32_MAX || (!is_first_ && width != dataset_.target_width)) {
    throw bad_input(fmt::format("{} has {} for each example, expected {}", y.origin,
                                format_count(width, "target"), std::max(dataset_.target_width, 1)),
                    "give the training and test data the same targets");
  }
  dataset_.target_width = static_cast<int>(width);
  require_room(static_cast<double>(element_count(y.shape)) * sizeof(float), y.origin, "use fewer examples");
  examples.targets = y.as<float, LargeArray<float>>();
  examples.labels.assign(y.shape[0], 0);

  const bool is_binary = rules_.kind == TargetKind::Probability;
  const float* bad = std::ranges::find_if_not(examples.targets, [&](float target) {
    return is_binary ? target >= 0 && target <= 1 : std::isfinite(target);
  });
  if (bad != examples.targets.end()) {
    throw bad_input(
        fmt::format("{} has the target {} {}, expected {}", y.origin, *bad,
                    y.place((bad - examples.targets.begin()) / width),
                    is_binary ? "0 to 1 for binary_cross_entropy" : "a finite number that fits float32"),
        is_binary ? "list the labels that count as 1 under data.positive, or set loss: cross_entropy"
                  : "remove such examples, or correct them");
  }
  if (is_binary && width == 1) {
    dataset_.classes = 2;
    std::ranges::transform(examples.targets, examples.labels.begin(),
                           [](float target) { return target >= 0.5F ? 1 : 0; });
  } else if (dataset_.classes != 0) {
    throw bad_input(fmt::format("{} has {} for each example, so data.classes does not apply", y.origin,
                                format_count(width, "target")),
                    "remove data.classes");
  }
}

void derive_targets(TargetKind kind, Dataset& dataset) {
  dataset.labels_are_integers = true;
  if (kind == TargetKind::Class || kind == TargetKind::Any) return;
  const int classes = dataset.classes;
  const bool is_binary = kind == TargetKind::Probability;
  const bool one_hot = is_binary && classes > 2;
  dataset.target_width = one_hot ? classes : 1;
  dataset.label_shape = {dataset.target_width};
  if (one_hot || !is_binary) dataset.classes = 0;
  for (Examples* examples : {&dataset.train, &dataset.test}) {
    const int64_t count = int64_t{examples->count()} * dataset.target_width;
    require_room(static_cast<double>(count) * sizeof(float), "data.synthetic", "ask for fewer classes");
    examples->targets.resize(count);
    for (int64_t example = 0; example < examples->count(); ++example) {
      const int32_t label = examples->labels[example];
      if (one_hot) {
        examples->targets[example * classes + label] = 1;
      } else {
        examples->targets[example] = static_cast<float>(label) / static_cast<float>(classes - 1);
      }
    }
    if (dataset.classes == 0) std::ranges::fill(examples->labels, 0);
  }
}

}  // namespace covey
