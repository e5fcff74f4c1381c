// What gives a model's inputs and outputs their meaning. Its file keeps this, so that other data is read
// alike.
#pragma once

#include "job/job.h"

namespace covey {

// In a model file's metadata. The value is YAML, with keys of a job's `data`.
constexpr const char* kTrainedDataKey = "data";

// Of a native job whose data has been read. `columns` are those that its sites have, if it names none.
std::string trained_data_of(const Job& job, const std::vector<std::string>& columns = {});

// Gives the job whatever it leaves open, and the weights' order of columns and classes. Where the job states
// something else, that is an error if the weights are only to be scored, and a warning if they are to be
// trained.
void follow_trained_data(Document& job, const std::string& trained, const Path& weights, bool trains);

}  // namespace covey
