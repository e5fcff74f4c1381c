// `covey run --explain`, `--profile` and `--check`: a job's launches, counted, timed or compared with the
// CPU.
#pragma once

#include "app/dry_run.h"
#include "app/open_device.h"
#include "engine/cuda/launch_check.h"

namespace covey {

void inspect(std::vector<Variant> variants, const JobOptions& job_options, const RunOptions& options);

DryRun::MakeEngine engines_on(const OpenDevice& opened);

// Throws bad input, saying `why` a GPU is needed, if the job would run on the CPU.
OpenDevice open_gpu_for(const std::string& why, const JobOptions& options, const Job& job);

// Takes round 1 and an evaluation through the check, and says how they fared.
std::string check_launches(DryRun& run, const OpenDevice& opened, cuda::LaunchCheck::Scope scope);

}  // namespace covey
