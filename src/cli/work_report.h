// What `--explain` and `--profile` print.
#pragma once

#include <optional>

#include "engine/work_log.h"

namespace covey {

struct WorkTable {
  int64_t examples = 0;
  std::vector<WorkLine> lines = {};
};

struct WorkReport {
  std::string title;
  std::vector<std::string> labels;  // of a sweep's runs
  std::string device;
  std::string precision;
  int64_t memory_bytes = 0;
  int wave_size = 0;
  std::optional<PeakRates> rates = {};  // if the launches were timed
  WorkTable round = {};
  WorkTable evaluation = {};  // of no examples, if the job has none
};

void print_work_report(const WorkReport& report);

// On one line.
void print_work_json(const WorkReport& report);

}  // namespace covey
