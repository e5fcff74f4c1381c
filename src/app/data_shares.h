// Hands a job's data out by client: to its scripts, or as files.
#pragma once

#include "app/read_splits.h"
#include "job/job.h"

namespace covey {

// Reads the data of a job with a trainer, if it has any. The data's clients become the job's.
void open_data_of_program(Job& job);

// The same with data that has been read.
void give_data_to_program(Job& job, LoadedData loaded);

// NAME.npz for each client, and test/NAME.npz if there is test data. The folder must be empty or new.
void write_shares(const Dataset& dataset, const Path& folder);

}  // namespace covey
