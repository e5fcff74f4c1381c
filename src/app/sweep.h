// The runs that a command line asks for: one, or one for each combination of --sweep's values.
#pragma once

#include <string>
#include <vector>

#include "app/options.h"
#include "job/job.h"

namespace covey {

struct Variant {
  std::string label;  // "local.lr=0.1,seed=2", which also names its folder; empty without a sweep
  Job job;
};

// The last --sweep varies fastest. Throws bad input if any of the jobs is not sound.
std::vector<Variant> load_variants(const JobOptions& options, const std::vector<std::string>& sweeps);

// Groups the variants that can train as one cohort: those with the same model, examples and steps.
std::vector<std::vector<size_t>> group_variants(const std::vector<Variant>& variants);

}  // namespace covey
