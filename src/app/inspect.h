// A job's launches, counted, timed, compared with the CPU's or tuned. None of these writes a run folder.
#pragma once

#include "app/dry_run.h"
#include "engine/cuda/tuner.h"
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

struct CheckReport {
  std::vector<std::string> labels;  // of a sweep's runs
  std::string title;                // with the precision and the GPU
  std::string outcome;
};

struct TuningReport {
  CheckReport check;  // of the kernels that were chosen
  std::vector<cuda::TunedProduct> products;
  Path file;  // in which the choices are kept
};

WorkReport explain(const JobGroup& group, std::optional<int> parallel);
WorkReport profile(const JobGroup& group, const std::string& device, std::optional<int> parallel);

// Both throw bad input if the job would run on the CPU, and fail if a launch differs from the CPU's.
CheckReport check_on_gpu(const JobGroup& group, const std::string& device, std::optional<int> parallel);
TuningReport tune(const JobGroup& group, const std::string& device, std::optional<int> parallel);

}  // namespace covey
