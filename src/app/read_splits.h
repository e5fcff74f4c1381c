// Reads a job's training and test files into one dataset.
#pragma once

#include <optional>

#include "data/dataset.h"
#include "data/source.h"
#include "data/targets.h"
#include "job/data_spec.h"
#include "job/document.h"

namespace covey {

struct LoadedData {
  Dataset dataset;
  std::optional<Reading> train = {};  // neither is there for synthetic data
  std::optional<Reading> test = {};

  // Values for keys of `data` that the job leaves open, and that other data might have given otherwise.
  Document guessed = Document::map();
  std::function<std::string(int64_t example)> locate =
      {};  // in data that is to be predicted, if its format can
};

// Leaves the dataset's scaling empty, and its clients too if the data names none.
LoadedData read_splits(const DataSpec& spec, Converter& converter);

TargetKind target_kind(const DataSpec& spec);

// That data.features makes, with its categories spread out.
int64_t input_count(const DataSpec& spec);

}  // namespace covey
