// The text of metrics.jsonl and summary.json.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "federation/round.h"
#include "record/checkpoint.h"

namespace covey {

constexpr int kSummaryFormat = 1;

// Of data-spread.json.
constexpr int kDigestFormat = 1;
constexpr int kMostClientsShown = 100;
constexpr int kMostClassesShown = 20;

// With its newline.
std::string metrics_line(const RoundRecord& record);

struct DeviceShare {
  DeviceUsage usage;
  std::optional<double> busy;  // of the wall time
};

// With the number of rounds, all that another accountant needs.
struct PrivacyTerms {
  double delta = 0;
  double noise_multiplier = 0;
  std::optional<double> clip = {};           // empty if it adapts
  std::optional<double> sampling_rate = {};  // of clients; empty where it is examples that are protected
};

struct Summary {
  std::string status;
  std::string error;  // why it failed, if it did
  RunProgress progress;
  bool has_stopped_early = false;
  std::optional<double> rounds_per_second;
  std::optional<int> resumed_from;
  std::string engine;  // empty for a job of programs
  std::string precision;
  int parallel = 0;
  std::vector<DeviceShare> devices;
  std::optional<PrivacyTerms> privacy;
  std::vector<std::pair<std::string, Placement>> clients;

  // Of the rounds that this process has seen, with its devices as they were before and after.
  void set_rates(int rounds, double seconds, const std::vector<DeviceUsage>& before,
                 const std::vector<DeviceUsage>& after);
};

std::string summary_json(const Summary& summary);

// As `test` is in the log.
std::string score_json(const Score& score);

}  // namespace covey
