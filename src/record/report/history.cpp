#include "record/report/history.h"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>
#include <set>

#include "base/quantile.h"
#include "base/versioned_json.h"
#include "job/trainer_env.h"
#include "record/log_lines.h"
#include "record/reports.h"
#include "record/run_folder.h"

namespace covey::report {
namespace {

using Json = nlohmann::json;

constexpr size_t kMostCurves = 64;
constexpr std::array kChiefCurves{"train/loss", "train/accuracy", "test/loss", "test/accuracy",
                                  "privacy/epsilon"};
constexpr size_t kTimelineRounds = 6;

std::optional<double> number_in(const Json& object, const char* key) {
  if (!object.contains(key) || object.at(key).is_null()) return std::nullopt;
  return object.at(key).get<double>();
}

void read_if_present(const Path& path, int newest_format, const std::function<void(const Json&)>& take) {
  if (!std::filesystem::exists(path)) return;
  read_versioned_json(path, newest_format, "move it away, and the report shows the rest", take);
}

void take_summary(const Json& summary, History& history) {
  summary.at("status").get_to(history.status);
  history.error = summary.value("error", "");
  history.resumed_from = number_in(summary, "resumed_from");
  history.seconds = number_in(summary, "seconds");
  history.seconds_per_round = number_in(summary, "seconds_per_round");
  history.evaluation_seconds = number_in(summary, "evaluation_seconds");
  for (const Json& device : summary.at("devices")) {
    history.devices.push_back({device.at("name"),
                               device.at("uuid").is_null() ? "" : device.at("uuid").get<std::string>(),
                               number_in(device, "busy"), number_in(device, "peak_memory_bytes")});
  }
  const Json privacy = summary.value("privacy", Json::object());
  for (const auto& [name, value] : privacy.items()) {
    if (value.is_number()) history.privacy[name] = value;
  }
  const Json worst = summary.value("worst_clients", Json::object());
  for (const auto& [split, metrics] : worst.items()) {
    for (const auto& [metric, clients] : metrics.items()) {
      auto& listed = history.worst_clients[fmt::format("{}/{}", split, metric)];
      for (const auto& [client, value] : clients.items()) listed.emplace_back(client, value);
      std::ranges::stable_sort(listed, {}, [sign = is_better_lower(metric) ? -1 : 1](const auto& entry) {
        return sign * entry.second;
      });
    }
  }
}

Holdings holdings_in(const Json& digest) {
  Holdings holdings{digest.at("clients"),
                    digest.at("examples"),
                    digest.at("least"),
                    digest.at("median"),
                    digest.at("most"),
                    digest.at("classes"),
                    {}};
  for (const Json& client : digest.at("sample")) {
    if (holdings.sample.size() == kMostClientsShown) break;
    holdings.sample.push_back({client.at("name"), client.at("examples"), client.at("by_class")});
    holdings.sample.back().by_class.resize(std::min<size_t>(holdings.classes.size(), kMostClassesShown));
  }
  return holdings;
}

// Of programs and sites, Covey knows only the sizes that they report.
Holdings holdings_of(const std::map<std::string, int64_t>& sizes) {
  std::vector<Holding> all;
  Holdings holdings;
  for (const auto& [client, examples] : sizes) {
    all.push_back({client, examples});
    holdings.examples += examples;
  }
  std::ranges::sort(all, {}, &Holding::examples);
  holdings.clients = std::ssize(all);
  holdings.least = all.front().examples;
  holdings.median = quantile(all, 0.5, &Holding::examples);
  holdings.most = all.back().examples;
  const size_t shown = std::min<size_t>(all.size(), kMostClientsShown);
  for (size_t index = 0; index < shown; ++index) holdings.sample.push_back(all[index * all.size() / shown]);
  return holdings;
}

// Tasks overlap, so this is less than the sum of their times. They are in the order of their starts.
double covered_seconds(const std::vector<Task>& tasks) {
  double covered = 0;
  double end = 0;
  for (const Task& task : tasks) {
    covered += std::max(0.0, task.start + task.seconds - std::max(end, task.start));
    end = std::max(end, task.start + task.seconds);
  }
  return covered;
}

class LogReader {
 public:
  LogReader(History& history, size_t buckets) : history_(history), buckets_(buckets) {}

  void take(int round, const Json& line) {
    PastRound past{round, line.at("seconds"), line.value("clients", std::vector<std::string>()),
                   line.value("ranks", std::vector<size_t>()), take_tasks(line)};
    for (const auto& [name, value] : curve_points(line)) {
      const bool is_chief = std::ranges::count(kChiefCurves, name) > 0;
      if (series_.size() >= kMostCurves && !series_.contains(name) && !is_chief) continue;
      series_.try_emplace(name, buckets_).first->second.add(round, value);
      history_.last[name] = value;
    }
    count_drops(round, line);
    history_.rounds = round;
    history_.round_seconds += past.seconds;
    if (!past.tasks.empty()) {
      history_.task_seconds =
          history_.task_seconds.value_or(0) + std::min(covered_seconds(past.tasks), past.seconds);
    }
    history_.last_rounds.push_back(std::move(past));
    if (history_.last_rounds.size() > kTimelineRounds) history_.last_rounds.pop_front();
  }

  void finish() {
    for (const auto& [name, series] : series_) history_.curves[name] = series.buckets();
    if (!history_.holdings && !sizes_.empty()) history_.holdings = holdings_of(sizes_);
  }

 private:
  std::vector<Task> take_tasks(const Json& line) {
    std::vector<Task> tasks;
    for (const LoggedTask& task : logged_tasks(line)) {
      tasks.push_back(
          {task.client, task.gpus, task.start, task.seconds, task.used_gpu == false && !task.gpus.empty()});
      if (task.examples > 0) sizes_[task.client] = std::min(task.examples, kMostExamples);
    }
    std::ranges::stable_sort(tasks, {}, &Task::start);
    return tasks;
  }

  void count_drops(int round, const Json& line) {
    history_.drop_count += line.value("dropped_count", 0);
    if (line.contains("void")) ++history_.void_rounds;
    if (!line.contains("dropped")) return;
    for (const auto& [client, reason] : line.at("dropped").items()) {
      Drops& drops = history_.drops[client];
      drops = {drops.count + 1, round, reason};
      ++history_.drop_count;
    }
  }

  History& history_;
  size_t buckets_;
  std::map<std::string, Series> series_;
  std::map<std::string, int64_t> sizes_;
};

}  // namespace

std::string setting_of(const History& run, const std::string& key) {
  return run.job.contains(key) ? run.job.at(key) : "";
}

std::vector<std::string> differing_settings(std::span<const History> runs) {
  std::set<std::string> keys;
  for (const History& run : runs) {
    for (const auto& [key, value] : run.job) {
      const auto differs = [&, &name = key, &own = value](const History& other) {
        return !other.job.empty() && setting_of(other, name) != own;
      };
      if (key != "name" && key != "rounds" && !keys.contains(key) && std::ranges::any_of(runs, differs))
        keys.insert(key);
    }
  }
  std::vector<std::string> ordered(keys.begin(), keys.end());
  std::ranges::stable_sort(ordered, {}, [](const std::string& key) {
    static constexpr std::array kOrder{"algorithm", "personal", "model", "local",  "server",
                                       "privacy",   "cohort",   "seed",  "trainer"};
    return std::ranges::find(kOrder, key.substr(0, key.find('.')));
  });
  return ordered;
}

History read_history(const Path& folder, int buckets) {
  const RunFiles files(folder);
  History history;
  history.folder = folder;
  if (std::filesystem::exists(files.job())) history.job = read_document(files.job()).flattened();
  if (!history.job.empty()) history.job.emplace("algorithm.name", AlgorithmSpec().name);
  // A page gets passed around, and these often hold tokens.
  hide_env_values(history.job);
  for (auto& [key, value] : history.job) {
    if (key.starts_with("trainer.container.args")) value = "(see job.yaml)";
  }
  read_if_present(files.summary(), kSummaryFormat,
                  [&](const Json& summary) { take_summary(summary, history); });
  read_if_present(files.data_digest(), kDigestFormat,
                  [&](const Json& digest) { history.holdings = holdings_in(digest); });
  if (std::filesystem::exists(files.metrics())) require_readable(files.metrics());
  LogReader reader(history, buckets);
  history.damaged_lines = for_each_round(files.metrics(), 0, INT64_MAX,
                                         [&](int round, const Json& line) { reader.take(round, line); });
  reader.finish();
  return history;
}

}  // namespace covey::report
