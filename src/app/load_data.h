// From a job's `data` section to examples in memory.
#pragma once

#include "app/options.h"
#include "app/read_splits.h"
#include "job/document.h"

namespace covey {

Dataset load_data(const DataSpec& spec, uint64_t seed);

// The same, with how each split was read.
LoadedData load_data_with_readings(const DataSpec& spec, uint64_t seed);

// Of a job file or a site's file, for `covey data`.
LoadedData load_data_of_file(const JobOptions& options, bool keeps_gaps = false);

Document list_of(const std::vector<float>& numbers);

// Of the features, if the data is tables with headers.
std::vector<std::string> column_names(const LoadedData& loaded);

void set_scaling(const DataSpec& spec, Dataset& dataset);

// Throws bad input if a new private run would take anything but its number of clients and its shape from the
// data.
void refuse_learning_privately(const DataSpec& spec, const LoadedData& loaded);

// Deals the examples to clients afresh.
void partition_data(const DataSpec& spec, uint64_t seed, Dataset& dataset);

// Adds to a job what was read from the data rather than stated, which would otherwise be lost with the data.
void record_data(const DataSpec& spec, const LoadedData& loaded, Document& resolved);
void record_shape(const Dataset& dataset, Document& resolved);

}  // namespace covey
