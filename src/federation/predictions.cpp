#include "federation/predictions.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <optional>

namespace covey {
namespace {

using OutputKind = OutputForm::Kind;

// These bound a site's message, and a line of the log.
constexpr int kMostRankedClasses = 1000;
constexpr int kMostConfusedClasses = 256;

double logit_of(const OutputForm& form, float output) {
  if (!form.are_chances) return output;
  const double chance = std::clamp<double>(output, 1e-38, 1);
  return std::log(chance) - (form.kind == OutputKind::Binary ? std::log(std::max(1 - chance, 1e-38)) : 0);
}

// Takes rows one at a time.
class RowCounter {
 public:
  RowCounter(const EvaluateSpec& wanted, const OutputForm& form, Predictions& out)
      : form_(form),
        out_(out),
        confuses_(wanted.wants("confusion")),
        counts_top5_(wanted.wants("top5")),
        counts_classes_(counts_classes(wanted)) {
    if (wanted.wants("auc"))
      out.ranks.resize(form.kind == OutputKind::Classes && form.width == 2 ? 1 : form.width);
    if (form.kind == OutputKind::Numbers) out.errors.resize(form.width);
  }

  void add_class(std::span<const float> row, int label) {
    if (label == form_.ignored || label < 0 || label >= form_.width) return;
    const auto best = static_cast<int>(std::ranges::max_element(row) - row.begin());
    count(label, best);
    if (counts_top5_)
      out_.top5_hits +=
          std::ranges::count_if(row, [&](float other) { return other > row[label]; }) < 5 ? 1 : 0;
    if (out_.ranks.empty()) return;
    // The others' sum is taken without the best, which would swamp it.
    const double largest = logit_of(form_, row[best]);
    double others = 0;
    for (int each = 0; each < form_.width; ++each)
      others += each == best ? 0 : std::exp(logit_of(form_, row[each]) - largest);
    const int skipped = form_.width - static_cast<int>(out_.ranks.size());
    for (int each = skipped; each < form_.width; ++each) {
      const double own = logit_of(form_, row[each]) - largest;
      const double rest = each == best ? others : 1 + others - std::exp(own);
      rank(each - skipped, own - std::log(rest), each == label);
    }
  }

  void add_binary(int column, float output, float target) {
    const double logit = logit_of(form_, output);
    count(2 * column + (target > 0.5F ? 1 : 0), 2 * column + (logit > 0 ? 1 : 0));
    if (!out_.ranks.empty()) rank(column, logit, target > 0.5F);
  }

 private:
  void count(int label, int predicted) {
    if (confuses_) ++out_.confusion[{label, predicted}];
    if (!counts_classes_) return;
    ++out_.classes[predicted].predicted;
    ClassCounts& counts = out_.classes[label];
    ++counts.labels;
    counts.hits += label == predicted ? 1 : 0;
  }

  void rank(int column, double log_odds, bool is_positive) {
    // A NaN cannot be sorted.
    const float score = std::isnan(log_odds) ? 0 : static_cast<float>(log_odds);
    out_.ranks[column].push_back({score, is_positive ? 1U : 0U, is_positive ? 0U : 1U});
  }

  const OutputForm& form_;
  Predictions& out_;
  bool confuses_;
  bool counts_top5_;
  bool counts_classes_;
};

// Equal scores share a bin, unless its counts would overflow.
void sort_and_merge(std::vector<ScoreBin>& bins) {
  std::ranges::sort(bins, {}, &ScoreBin::log_odds);
  std::vector<ScoreBin> merged;
  for (const ScoreBin& bin : bins) {
    if (merged.empty() || merged.back().log_odds != bin.log_odds ||
        (merged.back().positives | merged.back().negatives | bin.positives | bin.negatives) > INT32_MAX) {
      merged.push_back(bin);
      continue;
    }
    merged.back().positives += bin.positives;
    merged.back().negatives += bin.negatives;
  }
  bins = std::move(merged);
}

// The share of pairs of a positive and a negative that are in order. A tie counts half.
std::optional<double> area_under_curve(std::vector<ScoreBin> bins) {
  sort_and_merge(bins);
  double positives = 0;
  double negatives = 0;
  double in_order = 0;
  for (const ScoreBin& bin : bins) {
    in_order += bin.positives * (negatives + bin.negatives / 2.0);
    positives += bin.positives;
    negatives += bin.negatives;
  }
  return positives > 0 && negatives > 0 ? std::optional(in_order / positives / negatives) : std::nullopt;
}

double ratio_of(int64_t part, int64_t whole) {
  return whole > 0 ? static_cast<double>(part) / static_cast<double>(whole) : 0;
}

// What a metric is the mean of.
std::vector<double> parts_of(const std::string& metric, const Predictions& all) {
  std::vector<double> parts;
  const bool has_positive_class = all.kind == OutputKind::Binary || all.width == 2;
  int64_t labels = 0;
  for (const auto& [label, counts] : all.classes) {
    labels += counts.labels;
    const bool is_overlapped = has_positive_class ? label % 2 == 1 : metric == "f1" || label > 0;
    if ((metric == "f1" || metric == "dice") && is_overlapped)
      parts.push_back(ratio_of(2 * counts.hits, counts.labels + counts.predicted));
    if (metric == "balanced_accuracy" && counts.labels > 0)
      parts.push_back(ratio_of(counts.hits, counts.labels));
  }
  // An output that is never positive, nor said to be, has an F1 of 0.
  if (metric == "f1" && has_positive_class && labels > 0)
    parts.resize(all.kind == OutputKind::Binary ? all.width : 1);
  if (metric == "top5" && labels > 0) parts.push_back(ratio_of(all.top5_hits, labels));
  for (size_t column = 0; metric == "auc" && column < all.ranks.size(); ++column) {
    if (const std::optional<double> area = area_under_curve(all.ranks[column])) parts.push_back(*area);
  }
  for (const ErrorSums& sums : all.errors) {
    if (metric == "mae" && sums.count > 0) parts.push_back(sums.absolute / sums.count);
    if (metric == "r2" && sums.scatter > 0) parts.push_back(1 - sums.squared / sums.scatter);
  }
  return parts;
}

}  // namespace

void OutputForm::to_chances(std::span<const float> row, std::span<double> chances) const {
  std::ranges::copy(row, chances.begin());
  if (are_chances || (kind != Kind::Binary && kind != Kind::Classes)) return;
  const double largest = std::ranges::max(row);
  for (double& each : chances)
    each = kind == Kind::Binary ? 1 / (1 + std::exp(-each)) : std::exp(each - largest);
  const double total = kind == Kind::Binary ? 1 : std::accumulate(chances.begin(), chances.end(), 0.0);
  for (double& each : chances) each /= total;
}

ErrorSums& ErrorSums::operator+=(const ErrorSums& other) {
  if (other.count == 0) return *this;
  const double gap = other.mean - mean;
  const double share = other.count / (count + other.count);
  scatter += other.scatter + gap * gap * count * share;
  mean += gap * share;
  count += other.count;
  absolute += other.absolute;
  squared += other.squared;
  return *this;
}

void Predictions::add(const EvaluateSpec& wanted, const OutputForm& form, std::span<const float> outputs,
                      std::span<const float> labels) {
  kind = form.kind;
  width = form.width;
  RowCounter counter(wanted, form, *this);
  for (size_t at = 0; at < labels.size(); ++at) {
    const auto column = static_cast<int>(at % width);
    if (kind == OutputKind::Classes) {
      counter.add_class(outputs.subspan(at * width, width), static_cast<int>(labels[at]));
    } else if (kind == OutputKind::Binary) {
      counter.add_binary(column, outputs[at], labels[at]);
    } else {
      const double error = double{outputs[at]} - labels[at];
      errors[column] += {1, labels[at], 0, std::abs(error), error * error};
    }
  }
}

Predictions& Predictions::operator+=(const Predictions& other) {
  if (width == 0) return *this = other;
  if (other.kind != kind || other.width != width) return *this;
  for (const auto& [label, counts] : other.classes) {
    ClassCounts& own = classes[label];
    own = {own.labels + counts.labels, own.predicted + counts.predicted, own.hits + counts.hits};
  }
  for (const auto& [cell, count] : other.confusion) confusion[cell] += count;
  top5_hits += other.top5_hits;
  for (size_t column = 0; column < std::min(ranks.size(), other.ranks.size()); ++column)
    ranks[column].insert(ranks[column].end(), other.ranks[column].begin(), other.ranks[column].end());
  for (size_t column = 0; column < std::min(errors.size(), other.errors.size()); ++column)
    errors[column] += other.errors[column];
  return *this;
}

void Predictions::coarsen() {
  const auto fineness = static_cast<float>(bins_in_unit());
  for (std::vector<ScoreBin>& bins : ranks) {
    for (ScoreBin& bin : bins)
      bin.log_odds = std::round(std::clamp(bin.log_odds, -32.0F, 32.0F) * fineness) / fineness;
    sort_and_merge(bins);
  }
}

std::map<std::string, double> Predictions::values(const EvaluateSpec& wanted) const {
  std::map<std::string, double> found;
  for (const std::string& metric : wanted.metrics) {
    const std::vector<double> parts = parts_of(metric, *this);
    const double mean = std::accumulate(parts.begin(), parts.end(), 0.0) / static_cast<double>(parts.size());
    if (std::isfinite(mean)) found[metric] = mean;
  }
  return found;
}

std::vector<std::vector<int64_t>> Predictions::confusion_matrix() const {
  const int size = confusion.empty()            ? 0
                   : kind == OutputKind::Binary ? 2
                                                : std::min(width, kMostConfusedClasses);
  std::vector matrix(size, std::vector<int64_t>(size));
  for (const auto& [cell, count] : confusion) matrix[cell.first % size][cell.second % size] += count;
  return matrix;
}

bool reads_outputs(const EvaluateSpec& wanted) {
  return std::ranges::any_of(wanted.metrics,
                             [](const std::string& metric) { return metric != "perplexity"; });
}

bool counts_classes(const EvaluateSpec& wanted) {
  return wanted.wants("top5") || wanted.wants("f1") || wanted.wants("dice") ||
         wanted.wants("balanced_accuracy");
}

std::string misfit_of(const std::string& metric, const OutputForm& form) {
  if (metric == "perplexity" || metric == "loss") return "";
  if (form.kind == OutputKind::Unknown)
    return "needs an output for each label, or one for each of its classes";
  if ((metric == "mae" || metric == "r2") != (form.kind == OutputKind::Numbers))
    return form.kind == OutputKind::Numbers ? "is for classes, and the model predicts numbers"
                                            : "is for numbers, and the model predicts classes";
  if (metric == "top5" && form.kind != OutputKind::Classes) return "needs one output for each class";
  const int most = metric == "auc"         ? kMostRankedClasses
                   : metric == "confusion" ? kMostConfusedClasses
                                           : INT32_MAX;
  return form.width > most ? fmt::format("takes at most {} classes, and there are {}", most, form.width) : "";
}

}  // namespace covey
