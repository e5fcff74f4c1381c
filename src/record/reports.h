// The text of metrics.jsonl and summary.json.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "federation/round.h"
#include "record/checkpoint.h"

namespace covey {

// With its newline.
std::string metrics_line(const RoundRecord& record);

struct DeviceShare {
  DeviceUsage usage;
  std::optional<double> busy;  // of the wall time
};

struct Summary {
  std::string status;
  std::string error;  // why it failed, if it did
  RunProgress progress;
  std::optional<double> rounds_per_second;
  std::optional<int> resumed_from;
  std::string precision;
  int parallel = 0;
  std::vector<DeviceShare> devices;
};

std::string summary_json(const Summary& summary);

// As `test` is in the log.
std::string score_json(const Score& score);

}  // namespace covey
