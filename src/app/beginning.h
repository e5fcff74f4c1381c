// Where a run starts: at round 0, or at a checkpoint.
#pragma once

#include "app/load_model.h"
#include "record/recorded_run.h"

namespace covey {

struct Beginning {
  RunStart start;
  ModelState model;
  std::vector<std::string> changed_settings;
  std::optional<int> earlier_parallel;  // if using it again would give an unbroken run's bytes
};

// At round 0. The device and the precision are left to the caller.
Beginning begin(const Job& job, uint64_t data_fingerprint, const Model& model);

// Moves the beginning to the folder's last checkpoint. Throws bad input if that is another job's.
void resume(const Job& job, const RunFolder& folder, CheckpointStore& store, bool folder_was_named,
            Beginning& beginning);

// Once the engine is made. Warns if a resumed run had others.
void set_kernels(const std::string& kernels, RunStart& start);

// For a run that has claimed its folder, and then cannot begin. Bad input leaves no trace.
void end_before_first_round(const Job& job, RunFolder& folder, const Error& error);

// job.yaml is about to be replaced, and would no longer say how the earlier rounds were made.
void keep_earlier_job(const RunFolder& folder, const Beginning& beginning);

}  // namespace covey
