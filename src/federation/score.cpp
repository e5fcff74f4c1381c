#include "federation/score.h"

#include <cmath>

#include "base/text.h"

namespace covey {

constexpr size_t kWorstClients = 3;

Tallies& Tallies::operator+=(const Tallies& other) {
  metrics += other.metrics;
  predictions += other.predictions;
  return *this;
}

std::map<std::string, double> Score::numbers() const {
  std::map<std::string, double> all = values;
  for (const auto& entry : reported) {
    if (const std::optional<double> mean = named(entry.first)) all.emplace(entry.first, *mean);
  }
  if (has_loss()) all.emplace("loss", loss());
  if (has_accuracy()) all.emplace("accuracy", accuracy());
  return all;
}

Score ScoreSheet::score_of(const Tallies& tallies) const {
  Score score{tallies.metrics};
  score.values = tallies.predictions.values(wanted_);
  if (wanted_.wants("perplexity") && score.has_loss() && std::isfinite(std::exp(score.loss())))
    score.values["perplexity"] = std::exp(score.loss());
  return score;
}

void ScoreSheet::add(const Tallies& tallies, const std::optional<std::string>& client) {
  if (tallies.metrics.is_empty()) return;
  total_ += tallies;
  if (!client) return;
  add_own_numbers(*client, score_of(tallies).numbers());
  clients_.back().examples = tallies.metrics.count;
}

void ScoreSheet::add_own_numbers(const std::string& client, std::map<std::string, double> numbers) {
  if (const char* name = numbers.contains("accuracy") ? "accuracy" : "loss"; numbers.contains(name))
    by_client_.push_back(numbers.at(name));
  clients_.push_back({client, std::nullopt, std::move(numbers)});
}

std::optional<Score> ScoreSheet::score() const {
  if (total_.metrics.is_empty()) return std::nullopt;
  Score score = score_of(total_);
  score.confusion = total_.predictions.confusion_matrix();
  if (!clients_.empty() && !score.is_from_program) score.spread = spread_across(by_client_);
  for (const ClientScore& client : clients_) {
    for (const auto& [metric, value] : client.numbers) {
      auto& worst = score.worst[metric];
      const auto is_better = [lower = is_better_lower(metric), own = value](const auto& other) {
        return lower ? other.second < own : other.second > own;
      };
      worst.emplace(std::ranges::find_if(worst, is_better), client.client, value);
      if (worst.size() > kWorstClients) worst.pop_back();
    }
  }
  score.client_count = static_cast<int>(clients_.size());
  if (!clients_.empty()) score.clients = std::make_shared<std::vector<ClientScore>>(clients_);
  return score;
}

bool is_better_lower(const std::string& metric) {
  const std::string name = lower_case(metric);
  return std::ranges::any_of(std::initializer_list<const char*>{"loss", "err", "mae", "mse", "perplexity"},
                             [&](const char* part) { return name.find(part) != std::string::npos; });
}

}  // namespace covey
