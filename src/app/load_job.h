// From a job file and the command line to a checked job.
#pragma once

#include "app/options.h"
#include "job/job.h"

namespace covey {

// The file, with the flags that stand for keys applied.
Document load_document(const JobOptions& options, const std::optional<Path>& scored_weights = {});

Job load_job(const JobOptions& options, const std::optional<Path>& scored_weights = {});

// `out` or, for a run's own job.yaml, that run.
std::optional<Path> folder_to_resume(const Path& job_file, const std::optional<Path>& out, bool resumes);

// Throws bad input, naming `what` was asked for, if the job has a `trainer` program.
void require_native(const Job& job, const std::string& what);

// For the commands that hand out tasks, which such a script does not take.
void refuse_swarm_script(bool is_one, const Path& file);

}  // namespace covey
