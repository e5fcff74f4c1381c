#include "federation/secure/summands.h"

#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "federation/secure/ring.h"

namespace covey {
namespace {

using SummedList = std::vector<double>;

// A list whose name has this holds counts, though too large for a word.
constexpr const char* kCountsMark = "counts";

constexpr int kFarthestLogOdds = 32;

// The lists under a prefix, without it.
template <class Lists>
Lists lists_under(const Lists& all, const std::string& prefix) {
  Lists found;
  for (const auto& [name, list] : all) {
    if (name.starts_with(prefix)) found[name.substr(prefix.size())] = list;
  }
  return found;
}

// Sites may have named a list of any length.
SummedList list_of_size(const Summands& sum, const std::string& name, size_t size) {
  SummedList list = sum.reals.contains(name) ? sum.reals.at(name) : SummedList();
  list.resize(size);
  return list;
}

int64_t as_whole(double count) {
  return std::llround(std::clamp(count, 0.0, 0x1p60));
}

void put_metrics(const std::string& prefix, const Metrics& metrics, Summands& out) {
  out.reals[prefix + kCountsMark] = {static_cast<double>(metrics.count), static_cast<double>(metrics.correct),
                                     static_cast<double>(metrics.judged), metrics.is_from_program ? 1.0 : 0};
  out.reals[prefix + "loss"] = {metrics.loss_sum, metrics.weight_surplus};
  // Those of sites that count no examples serve only if no site counts any.
  const std::string group = prefix + (metrics.count > 0 ? "counted/" : "uncounted/");
  std::map<std::string, Omission> left_out = metrics.left_out;
  for (const auto& [name, tally] : metrics.reported) {
    if (std::ranges::any_of(tally.sums, [](double sum) { return std::abs(sum) >= kLargestWide; })) {
      left_out[name] = Omission::TooLarge;
      continue;
    }
    SummedList& list = out.reals[fmt::format("{}{}/{}", group, tally.is_list ? "list" : "number", name)];
    list = tally.sums;
    list.push_back(tally.examples);
  }
  for (const auto& [name, omission] : left_out)
    out.reals[fmt::format("{}left out {}/{}", group, static_cast<int>(omission), name)] = {1};
}

Metrics metrics_in(const Summands& sum, const std::string& prefix) {
  const SummedList counts = list_of_size(sum, prefix + kCountsMark, 4);
  const SummedList loss = list_of_size(sum, prefix + "loss", 2);
  Metrics metrics{loss[0], as_whole(counts[1]), as_whole(counts[0]), as_whole(counts[2]), counts[3] > 0};
  metrics.weight_surplus = loss[1];
  const std::string group = prefix + (metrics.count > 0 ? "counted/" : "uncounted/");
  for (const bool is_list : {false, true}) {
    for (const auto& [name, list] : lists_under(sum.reals, group + (is_list ? "list/" : "number/"))) {
      if (list.back() > 0 && (is_list || list.size() == 2))
        metrics.reported.try_emplace(name, Tally{{list.begin(), list.end() - 1}, list.back(), is_list});
    }
  }
  for (const Omission omission : {Omission::NotFinite, Omission::NotANumber, Omission::TooLarge}) {
    const std::string omitted = fmt::format("{}left out {}/", group, static_cast<int>(omission));
    for (const auto& [name, sites] : lists_under(sum.reals, omitted)) {
      if (sites[0] > 0) metrics.left_out.emplace(printable(name), omission);
    }
  }
  return metrics;
}

int classes_of(const Predictions& predictions) {
  return predictions.width * (predictions.kind == OutputForm::Kind::Binary ? 2 : 1);
}

// A binary output's confusion is among its own two classes.
int confused_classes(const Predictions& predictions) {
  return predictions.kind == OutputForm::Kind::Binary ? 2 : predictions.width;
}

int bins_in_histogram(const Predictions& predictions) {
  return 2 * kFarthestLogOdds * predictions.bins_in_unit() + 1;
}

void put_ranks(const std::string& prefix, Predictions predictions, Summands& out) {
  predictions.coarsen();
  const size_t bins = bins_in_histogram(predictions);
  std::vector<uint32_t>& counts = out.counts[prefix + "ranks"];
  counts.resize(2 * bins * predictions.ranks.size());
  for (size_t column = 0; column < predictions.ranks.size(); ++column) {
    for (const ScoreBin& bin : predictions.ranks[column]) {
      const size_t at = column * bins + std::lround((bin.log_odds + kFarthestLogOdds) *
                                                    static_cast<float>(predictions.bins_in_unit()));
      counts[2 * at] += bin.positives;
      counts[2 * at + 1] += bin.negatives;
    }
  }
}

void take_ranks(const std::vector<uint32_t>& counts, Predictions& predictions) {
  const size_t bins = bins_in_histogram(predictions);
  predictions.ranks.resize(counts.size() / 2 / bins);
  for (size_t at = 0; at < bins * predictions.ranks.size(); ++at) {
    if (counts[2 * at] == 0 && counts[2 * at + 1] == 0) continue;
    const float log_odds = static_cast<float>(at % bins) / static_cast<float>(predictions.bins_in_unit());
    predictions.ranks[at / bins].push_back({log_odds - kFarthestLogOdds, counts[2 * at], counts[2 * at + 1]});
  }
}

void put_predictions(const std::string& prefix, const Predictions& own, const EvaluateSpec& wanted,
                     Summands& out) {
  out.reals[prefix + "form"] = {1, static_cast<double>(own.kind), static_cast<double>(own.width),
                                static_cast<double>(own.top5_hits)};
  if (counts_classes(wanted)) {
    SummedList& list = out.reals[prefix + "class " + kCountsMark] = SummedList(3 * size_t(classes_of(own)));
    for (const auto& [label, counts] : own.classes)
      std::ranges::copy(std::array{counts.labels, counts.predicted, counts.hits},
                        &list.at(3 * size_t(label)));
  }
  if (wanted.wants("confusion")) {
    const size_t side = confused_classes(own);
    SummedList& list = out.reals[prefix + "confusion " + kCountsMark] = SummedList(side * side);
    for (const auto& [cell, count] : own.confusion)
      list[cell.first % side * side + cell.second % side] += static_cast<double>(count);
  }
  if (!own.ranks.empty()) put_ranks(prefix, own, out);
  for (const ErrorSums& sums : own.errors) {
    const double sum = sums.count * sums.mean;
    for (const double value : {sums.count, sum, sums.scatter + sum * sums.mean, sums.absolute, sums.squared})
      out.reals[prefix + "errors"].push_back(value);
  }
}

Predictions predictions_in(const Summands& sum, const std::string& prefix) {
  const SummedList form = list_of_size(sum, prefix + "form", 4);
  if (form[0] < 1) return {};
  Predictions all{
      .kind = static_cast<OutputForm::Kind>(as_whole(form[1] / form[0]) % 4),
      .width = static_cast<int>(std::clamp<int64_t>(as_whole(form[2] / form[0]), 1, kMostClasses)),
      .top5_hits = as_whole(form[3])};
  auto lists = lists_under(sum.reals, prefix);
  const SummedList& classes = lists[std::string("class ") + kCountsMark];
  for (size_t at = 0; at + 2 < classes.size(); at += 3) {
    const ClassCounts counts{as_whole(classes[at]), as_whole(classes[at + 1]), as_whole(classes[at + 2])};
    if (counts.labels + counts.predicted > 0) all.classes[static_cast<int>(at / 3)] = counts;
  }
  const SummedList& cells = lists[std::string("confusion ") + kCountsMark];
  for (int at = 0, side = confused_classes(all); at < std::ssize(cells); ++at) {
    if (cells[at] > 0) all.confusion[{at / side, at % side}] = as_whole(cells[at]);
  }
  if (sum.counts.contains(prefix + "ranks")) take_ranks(sum.counts.at(prefix + "ranks"), all);
  const SummedList& errors = lists["errors"];
  for (size_t at = 0; at + 4 < errors.size(); at += 5) {
    const double mean = errors[at] > 0 ? errors[at + 1] / errors[at] : 0;
    // What is left of equal targets is only rounding.
    const double scatter = errors[at + 2] - errors[at + 1] * mean;
    all.errors.push_back(
        {errors[at], mean, scatter > 1e-14 * errors[at + 2] ? scatter : 0, errors[at + 3], errors[at + 4]});
  }
  return all;
}

}  // namespace

double Summands::real(const std::string& name) const {
  return list_of_size(*this, name, 1).front();
}

Summands& Summands::operator+=(const Summands& other) {
  const auto add_lists = [](auto& sums, const auto& lists) {
    for (const auto& [name, list] : lists) {
      const auto [sum, is_new] = sums.try_emplace(name, list);
      if (!is_new && sum->second.size() == list.size())
        std::ranges::transform(sum->second, list, sum->second.begin(), std::plus());
    }
  };
  add_lists(reals, other.reals);
  add_lists(counts, other.counts);
  return *this;
}

void put_tallies(const std::string& prefix, const Tallies& tallies, const EvaluateSpec& wanted,
                 Summands& out) {
  put_metrics(prefix, tallies.metrics, out);
  if (tallies.predictions.width > 0) put_predictions(prefix, tallies.predictions, wanted, out);
}

Tallies tallies_in(const Summands& sum, const std::string& prefix) {
  return {metrics_in(sum, prefix), predictions_in(sum, prefix)};
}

void put_totals(const ClientReport& report, Summands& out) {
  out.reals["factor"] = {report.factor};
  out.reals[std::string("example ") + kCountsMark] = {static_cast<double>(report.examples)};
  for (const auto& [name, value] : report.addends) put_addend(name, value, out);
  put_metrics("train/", report.train, out);
}

void put_addend(const std::string& name, double value, Summands& out) {
  out.reals["addend/" + name] = {value};
}

CohortTotals totals_in(const Summands& sum) {
  CohortTotals totals{.factor = sum.real("factor"),
                      .examples = as_whole(sum.real(std::string("example ") + kCountsMark)),
                      .train = metrics_in(sum, "train/")};
  for (const auto& [name, list] : lists_under(sum.reals, "addend/")) totals.addends[name] = list.front();
  return totals;
}

bool is_plausible(const Summands& sum, int sites) {
  const auto is_count = [&](double value) {
    return value >= 0 && value <= static_cast<double>(kMostExamples * sites) && value == std::floor(value);
  };
  return sum.real("factor") >= 0 && std::ranges::all_of(sum.reals, [&](const auto& entry) {
           // A program's metrics lie two levels down, and may have any name.
           const bool is_own = std::ranges::count(entry.first, '/') < 2 && entry.first.ends_with(kCountsMark);
           return !is_own || std::ranges::all_of(entry.second, is_count);
         });
}

}  // namespace covey
