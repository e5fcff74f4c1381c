// From a job's `data` section to examples in memory.
#pragma once

#include "data/dataset.h"
#include "job/data_spec.h"
#include "job/document.h"

namespace covey {

// Fills in `resolved`, if it is not null, with what was read from the data rather than stated.
Dataset load_data(const DataSpec& spec, uint64_t seed, Document* resolved = nullptr);

}  // namespace covey
