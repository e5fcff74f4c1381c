// From files and the command line to a checked job. Every use case opens its job here.
#pragma once

#include "app/options.h"
#include "job/site_file.h"

namespace covey {

// The file, with the flags that stand for keys applied.
Document load_document(const JobOptions& options, const std::optional<Path>& scored_weights = {});

// Throws bad input if the job is not sound, or cannot run in this role.
Job job_of(const Document& document, const Path& file, JobRole role = JobRole::Simulation);
Job load_job(const JobOptions& options, JobRole role = JobRole::Simulation);

// `identity` is the folder of the site's key, which its program must not be shown.
SiteFile load_site_file(const Path& file, const std::vector<std::string>& overrides,
                        const std::optional<Path>& identity);
SiteFile site_file_of(const Document& document, const Path& file, const std::optional<Path>& identity);

// The job that a site trains. `graph` is a file with the federation's exported model, or empty.
Job site_job_of(const SiteFile& site, const Document& settings, const Membership& membership,
                const Path& graph);

// Throws bad input, naming `what` was asked for, if the job has a `trainer` program.
void require_native(const Job& job, const std::string& what);

// For the commands that hand out tasks, which such a script does not take.
void refuse_swarm_script(bool is_one, const Path& file);

}  // namespace covey
