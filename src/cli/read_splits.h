// Reads a job's training and test files into one dataset.
#pragma once

#include <optional>

#include "data/dataset.h"
#include "data/source.h"
#include "data/targets.h"
#include "job/data_spec.h"

namespace covey {

struct LoadedData {
  Dataset dataset;
  std::optional<Reading> train = {};  // neither is there for synthetic data
  std::optional<Reading> test = {};
};

// Leaves the dataset's scaling empty, and its clients too if the data names none.
LoadedData read_splits(const DataSpec& spec);

TargetKind target_kind(const DataSpec& spec);

}  // namespace covey
