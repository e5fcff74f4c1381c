#include "record/reports.h"

#include <nlohmann/json.hpp>
#include "base/json.h"

namespace covey {
namespace {

using OrderedJson = nlohmann::ordered_json;

template <class T>
OrderedJson or_null(const std::optional<T>& value) {
  return value ? OrderedJson(*value) : OrderedJson();
}

OrderedJson to_object(const Metrics& metrics) {
  OrderedJson object;
  if (!metrics.is_from_program)
    object["loss"] = metrics.has_loss() ? OrderedJson(metrics.loss()) : OrderedJson();
  for (auto [name, tally] : metrics.reported) {
    for (double& sum : tally.sums) sum /= tally.examples;
    object[name] = tally.is_list ? OrderedJson(tally.sums) : OrderedJson(tally.sums.at(0));
  }
  if (metrics.has_accuracy()) object["accuracy"] = metrics.accuracy();
  object["examples"] = metrics.count;
  return object;
}

OrderedJson to_object(const Score& score) {
  OrderedJson object = to_object(static_cast<const Metrics&>(score));
  for (const auto& [metric, value] : score.values) object[metric] = value;
  if (!score.confusion.empty()) object["confusion"] = score.confusion;
  if (const std::optional<Spread>& spread = score.spread) {
    object["spread"] = {{"of", score.has_accuracy() ? "accuracy" : "loss"},
                        {"clients", spread->clients},
                        {"mean", spread->mean},
                        {"std", spread->deviation},
                        {"min", spread->min},
                        {"p10", spread->tenth_percentile},
                        {"median", spread->median},
                        {"max", spread->max}};
  }
  return object;
}

OrderedJson to_object(const std::vector<std::pair<std::string, Placement>>& placements, bool with_times) {
  OrderedJson::object_t by_client;
  for (const auto& [name, placement] : placements) {
    OrderedJson entry = {{"gpus", placement.gpus},
                         {"used_gpu", or_null(placement.used_gpu)},
                         {"peak_memory_bytes", or_null(placement.peak_memory_bytes)}};
    if (with_times) {
      entry.update({{"start", placement.start},
                    {"seconds", placement.seconds},
                    {"attempts", placement.attempts},
                    {"examples", or_null(placement.examples)},
                    {"share", or_null(placement.share)},
                    {"norm", or_null(placement.norm)},
                    {"loss", or_null(placement.loss)}});
      if (placement.staleness) entry["staleness"] = *placement.staleness;
    }
    // Not by key, which would search all the names before it.
    by_client.emplace_back(name, std::move(entry));
  }
  return by_client;
}

void add_further_scores(const Summary& summary, OrderedJson& result) {
  const RunProgress& progress = summary.progress;
  if (progress.validation) result["validation"] = to_object(*progress.validation);
  for (const auto& [split, score] :
       {std::pair("test", &progress.test), {"validation", &progress.validation}}) {
    if (!*score) continue;
    for (const auto& [metric, clients] : (*score)->worst)
      result["worst_clients"][split][metric] = OrderedJson::object_t(clients.begin(), clients.end());
  }
  if (const std::optional<BestScore>& best = progress.best)
    result["best"] = {
        {"metric", best->metric}, {"split", best->split}, {"round", best->round}, {"value", best->value}};
  if (progress.best && !progress.best->test.empty()) result["best"]["test"] = progress.best->test;
  if (summary.has_stopped_early) result["stopped_early"] = true;
}

}  // namespace

std::string metrics_line(const RoundRecord& record) {
  OrderedJson line = {{"round", record.round}, {"seconds", record.seconds}};
  if (!record.leader.empty()) line["leader"] = record.leader;
  if (record.is_masked) line["masked"] = true;
  if (!record.why_void.empty()) line["void"] = record.why_void;
  if (!record.hides_clients) {
    line["clients"] = record.clients;
    if (std::ranges::count(record.ranks, 0) < std::ssize(record.ranks)) line["ranks"] = record.ranks;
    line["dropped"] = OrderedJson::object_t(record.dropped.begin(), record.dropped.end());
    line["examples"] = record.examples;
    line["bytes_up"] = record.traffic.up;
    line["bytes_down"] = record.traffic.down;
  }
  line["train"] =
      record.train.count > 0 || !record.train.reported.empty() ? to_object(record.train) : OrderedJson();
  const auto& [test, validation] = record.scores;
  if (test) line["test"] = to_object(*test);
  if (validation) line["validation"] = to_object(*validation);
  for (const Metrics* metrics : {&record.train, test ? static_cast<const Metrics*>(&*test) : nullptr}) {
    if (metrics == nullptr || record.hides_clients) continue;
    for (const auto& [name, omission] : metrics->left_out) {
      line["left_out"][metrics == &record.train ? "train" : "test"][name] = describe(omission);
    }
  }
  if (!record.placements.empty()) line["tasks"] = to_object(record.placements, true);
  if (record.epsilon) line["epsilon"] = *record.epsilon;
  if (record.clip) line["clip"] = *record.clip;
  return json_text(line) + "\n";
}

void Summary::set_rates(int rounds, double seconds, const std::vector<DeviceUsage>& before,
                        const std::vector<DeviceUsage>& after) {
  if (rounds > 0) rounds_per_second = rounds / seconds;
  for (size_t index = 0; index < after.size(); ++index) {
    const double busy = (after[index].busy_seconds - before.at(index).busy_seconds) / seconds;
    devices.push_back({after[index], busy > 0 ? std::optional(std::min(busy, 1.0)) : std::nullopt});
  }
}

std::string summary_json(const Summary& summary) {
  const RunProgress& progress = summary.progress;
  OrderedJson devices = OrderedJson::array();
  for (const auto& [usage, busy] : summary.devices) {
    devices.push_back({{"kind", usage.kind},
                       {"name", usage.name},
                       {"uuid", or_null(usage.uuid)},
                       {"busy", or_null(busy)},
                       {"peak_memory_bytes",
                        usage.peak_memory_bytes > 0 ? OrderedJson(usage.peak_memory_bytes) : OrderedJson()}});
  }
  OrderedJson result = {
      {"format", kSummaryFormat},
      {"status", summary.status},
      {"rounds", progress.round},
      {"seconds", progress.seconds},
      {"seconds_per_round", or_null(progress.round_times.median())},
      {"evaluation_seconds", progress.evaluation_seconds},
      {"rounds_per_second", or_null(summary.rounds_per_second)},
      {"resumed_from", or_null(summary.resumed_from)},
      {"engine", summary.engine.empty() ? OrderedJson() : OrderedJson(summary.engine)},
      {"precision", summary.precision.empty() ? OrderedJson() : OrderedJson(summary.precision)},
      {"parallel", summary.parallel},
      {"test", progress.test ? to_object(*progress.test) : OrderedJson()},
      {"test_round", progress.test || progress.validation ? OrderedJson(progress.test_round) : OrderedJson()},
      {"devices", devices}};
  add_further_scores(summary, result);
  if (const std::optional<PrivacyTerms>& terms = summary.privacy) {
    result["epsilon"] = or_null(progress.epsilon);
    result["privacy"] = {
        {"delta", terms->delta}, {"noise_multiplier", terms->noise_multiplier}, {"clip", "adaptive"}};
    if (terms->clip) result["privacy"]["clip"] = *terms->clip;
    if (terms->sampling_rate) result["privacy"]["sampling_rate"] = *terms->sampling_rate;
    if (!terms->sampling_rate) result["privacy"]["unit"] = "example";
  }
  if (!summary.privacy || !summary.privacy->sampling_rate) result["dropped"] = progress.drops;
  if (progress.void_rounds > 0) result["void_rounds"] = progress.void_rounds;
  if (!summary.clients.empty()) result["clients"] = to_object(summary.clients, false);
  if (!summary.error.empty()) result["error"] = summary.error;
  return json_text(result, 2) + "\n";
}

std::string score_json(const Score& score) {
  return json_text(to_object(score));
}

}  // namespace covey
