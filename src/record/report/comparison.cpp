#include "record/report/comparison.h"

#include <cmath>
#include <nlohmann/json.hpp>
#include <numeric>
#include <set>

#include "base/error.h"
#include "base/text.h"
#include "federation/score.h"
#include "job/algorithm_spec.h"
#include "record/log_lines.h"
#include "record/run_folder.h"

namespace covey::report {
namespace {

constexpr size_t kMostScores = 12;
constexpr size_t kMostPoints = 400;

struct ScoredRound {
  double value = 0;
  std::optional<double> bytes;  // until then, both ways
};

// By curve and round. A history has only means over neighbouring rounds, which differ from run to run.
using Scores = std::map<std::string, std::map<int, ScoredRound>>;

Scores read_scores(const History& run, const std::vector<std::string>& names) {
  Scores scores;
  std::optional<double> bytes = 0;
  for_each_round(RunFiles(run.folder).metrics(), 0, INT64_MAX, [&](int round, const nlohmann::json& line) {
    bytes = bytes && line.contains("bytes_up")
                ? std::optional(*bytes + line.value("bytes_up", 0.0) + line.value("bytes_down", 0.0))
                : std::nullopt;
    for (const auto& [name, value] : curve_points(line)) {
      if (std::ranges::count(names, name) > 0) scores[name][round] = {value, bytes};
    }
  });
  return scores;
}

std::vector<std::string> score_names(std::span<const History> runs, const std::string& wanted) {
  std::set<std::string> found;
  for (const History& run : runs) {
    for (const auto& [name, value] : run.last) {
      if ((name.starts_with("test/") || name.starts_with("validation/")) &&
          !name.starts_with("test/worst client's"))
        found.insert(name);
    }
  }
  std::vector<std::string> names(found.begin(), found.end());
  const std::vector<std::string> choices =
      wanted.empty() ? std::vector<std::string>{setting_of(runs[0], "evaluate.best"),
                                                "auc",
                                                "dice",
                                                "r2",
                                                "accuracy",
                                                "loss"}
                     : std::vector{wanted};
  for (const std::string& choice : choices) {
    const auto chosen = std::ranges::find_if(names, [&](const std::string& name) {
      return lower_case("/" + name).ends_with(lower_case("/" + choice));
    });
    if (chosen == names.end()) continue;
    std::rotate(names.begin(), chosen, chosen + 1);
    names.resize(std::min(names.size(), kMostScores));
    return names;
  }
  if (!wanted.empty())
    throw bad_input(fmt::format("--metric: no run has the score {}", in_quotes(wanted)),
                    names.empty() ? "leave it off" : "choose from " + printable(join(names)));
  names.resize(std::min(names.size(), kMostScores));
  return names;
}

// A class goes by its own name, unless another file has one of that name.
std::string algorithm_label(const std::string& value, std::span<const History> runs) {
  const auto last_word = [](const std::string& text) { return text.substr(text.rfind(':') + 1); };
  const bool is_ambiguous = std::ranges::any_of(runs, [&](const History& run) {
    const std::string other = setting_of(run, "algorithm.name");
    return other != value && last_word(other) == last_word(value);
  });
  return is_ambiguous ? Path(value).filename().string() : last_word(value);
}

std::string label_of(const History& run, std::span<const History> runs,
                     const std::vector<std::string>& keys) {
  std::vector<std::string> parts;
  for (const std::string& key : keys) {
    const std::string value = setting_of(run, key);
    if (key == "algorithm.name") {
      parts.insert(parts.begin(), algorithm_label(value, runs));
    } else if (key != "seed" && key != "gpus" && !value.empty()) {
      parts.push_back(fmt::format("{}={}", key, value));
    }
  }
  return parts.empty() ? "the defaults" : join(parts);
}

OverSeeds over_seeds(const std::vector<double>& values) {
  const auto count = static_cast<double>(values.size());
  OverSeeds result{std::accumulate(values.begin(), values.end(), 0.0) / count};
  double squares = 0;
  for (const double value : values) squares += (value - result.mean) * (value - result.mean);
  if (count > 1) result.deviation = std::sqrt(squares / (count - 1));
  return result;
}

// Only over the rounds at which every run was scored, since a mean over fewer would jump.
std::vector<Bucket> mean_curve(const std::vector<const std::map<int, ScoredRound>*>& runs) {
  std::vector<Bucket> curve;
  for (const auto& [round, first] : *runs.front()) {
    std::vector<double> values;
    for (const auto* run : runs) {
      if (run->contains(round)) values.push_back(run->at(round).value);
    }
    if (values.size() == runs.size())
      curve.push_back({static_cast<double>(round), over_seeds(values).mean, std::ranges::min(values),
                       std::ranges::max(values)});
  }
  const size_t stride = curve.size() / kMostPoints + 1;
  size_t left = curve.size();
  std::erase_if(curve, [&](const Bucket& /*point*/) { return --left % stride != 0; });
  return curve;
}

class Comparer {
 public:
  Comparer(std::span<const History> runs, const std::vector<std::string>& names)
      : runs_(runs), metric_(names.front()), sign_(is_better_lower(metric_) ? -1 : 1) {
    for (const History& run : runs)
      scores_.push_back(run.status == "finished" ? read_scores(run, names) : Scores());
  }

  bool is_reference(size_t run) const {
    const std::string algorithm = setting_of(runs_[run], "algorithm.name");
    return algorithm == kAlone || algorithm == kPooled;
  }

  // A run that has diverged, or is only a reference, would make it trivial.
  double usual_target() const {
    std::vector<double> bests;
    for (size_t run = 0; run < runs_.size(); ++run) {
      if (!scores_[run].contains(metric_) || is_reference(run)) continue;
      double& best = bests.emplace_back(-INFINITY);
      for (const auto& [round, point] : scores_[run].at(metric_)) best = std::max(best, sign_ * point.value);
    }
    return bests.empty() ? NAN : sign_ * std::ranges::min(bests);
  }

  Setting setting(std::string label, const std::vector<size_t>& members, const Comparison& whole) const {
    Setting result{std::move(label), is_reference(members[0]), static_cast<int>(members.size())};
    for (const size_t run : members) result.unfinished += runs_[run].status == "finished" ? 0 : 1;
    for (const std::string& name : whole.scores) {
      std::vector<const std::map<int, ScoredRound>*> curves;
      std::vector<double> finals;
      for (const size_t run : members) {
        if (scores_[run].contains(name))
          finals.push_back(curves.emplace_back(&scores_[run].at(name))->rbegin()->second.value);
      }
      if (finals.empty()) continue;
      result.finals[name] = over_seeds(finals);
      const double level = result.finals[name].mean;
      std::vector<Bucket> curve =
          result.is_reference ? std::vector{Bucket{0, level, level, level}} : mean_curve(curves);
      if (!curve.empty()) result.curves[name] = std::move(curve);
    }
    add_worst_client(members, result);
    if (!result.is_reference) add_costs(members, whole.target, result);
    return result;
  }

  double rank_of(const Setting& setting) const {
    return setting.finals.contains(metric_) ? -sign_ * setting.finals.at(metric_).mean : INFINITY;
  }

 private:
  void add_worst_client(const std::vector<size_t>& members, Setting& setting) const {
    std::vector<double> worst;
    for (const size_t run : members) {
      const auto found = runs_[run].worst_clients.find(metric_);
      if (!scores_[run].empty() && found != runs_[run].worst_clients.end() && !found->second.empty())
        worst.push_back(found->second.front().second);
    }
    if (!worst.empty()) setting.worst_client = over_seeds(worst);
  }

  void add_costs(const std::vector<size_t>& members, double target, Setting& setting) const {
    std::vector<double> rounds;
    std::vector<double> bytes;
    for (const size_t run : members) {
      if (!scores_[run].contains(metric_)) continue;
      const std::map<int, ScoredRound>& curve = scores_[run].at(metric_);
      const auto first = std::ranges::find_if(
          curve, [&](const auto& point) { return sign_ * point.second.value >= sign_ * target; });
      if (first == curve.end()) continue;
      rounds.push_back(first->first);
      if (const std::optional<double>& sent = first->second.bytes) bytes.push_back(*sent);
    }
    setting.reached = static_cast<int>(rounds.size());
    if (rounds.empty()) return;
    setting.rounds_to_target = over_seeds(rounds).mean;
    if (bytes.size() == rounds.size()) setting.bytes_to_target = over_seeds(bytes).mean;
  }

  std::span<const History> runs_;
  std::string metric_;
  double sign_;
  std::vector<Scores> scores_;
};

}  // namespace

std::optional<Comparison> compare(std::span<const History> runs, const std::string& metric,
                                  std::optional<double> target) {
  std::vector<std::string> names = score_names(runs, metric);
  if (names.empty() || (runs.size() == 1 && !target)) return std::nullopt;
  const auto is_named = [&](const char* name) { return names.front().ends_with(name); };
  if (target > 1 &&
      std::ranges::any_of(
          std::array{"/accuracy", "/balanced_accuracy", "/auc", "/f1", "/dice", "/top5", "/r2"}, is_named) &&
      std::ranges::none_of(runs, [&](const History& run) {
        return run.last.contains(names.front()) && run.last.at(names.front()) > 1;
      })) {
    throw bad_input(fmt::format("--target: {} is at most 1, and the target is {}", names.front(), *target),
                    "write a share, as in 0.8 for 80%");
  }
  const Comparer comparer(runs, names);
  Comparison whole{names.front(), target.value_or(comparer.usual_target()), names, {}};
  const std::vector<std::string> keys = differing_settings(runs);
  std::map<std::string, std::vector<size_t>> by_label;
  for (size_t run = 0; run < runs.size(); ++run)
    by_label[runs[run].job.empty() ? runs[run].label : label_of(runs[run], runs, keys)].push_back(run);
  for (const auto& [label, members] : by_label)
    whole.settings.push_back(comparer.setting(label, members, whole));
  std::ranges::stable_sort(whole.settings, {},
                           [&](const Setting& setting) { return comparer.rank_of(setting); });
  return whole;
}

}  // namespace covey::report
