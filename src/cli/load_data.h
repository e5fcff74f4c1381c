// From a job's `data` section to examples in memory.
#pragma once

#include "cli/read_splits.h"
#include "job/document.h"

namespace covey {

// Fills in `resolved`, if it is not null, with what was read from the data rather than stated.
Dataset load_data(const DataSpec& spec, uint64_t seed, Document* resolved = nullptr);

// The same, with how each split was read.
LoadedData load_data_with_readings(const DataSpec& spec, uint64_t seed);

}  // namespace covey
