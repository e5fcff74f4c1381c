// Reads a job's data. If that is too large for memory, it is prepared on a disk once, and mapped from there.
#pragma once

#include "app/read_splits.h"

namespace covey {

// As `read_splits`.
LoadedData read_or_map_splits(const DataSpec& spec);

}  // namespace covey
