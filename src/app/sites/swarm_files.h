// A peer's two files: the job, which is the same at every peer, and its own.
#pragma once

#include "app/options.h"
#include "job/site_file.h"
#include "workers/messages.h"

namespace covey {

struct SwarmFiles {
  Path job_file;
  Document job;
  SiteFile site;
};

// With each --set of `options` applied to the file that has its key.
SwarmFiles read_swarm_files(const JobOptions& options, const Path& site_file,
                            const std::optional<Path>& identity);

// A variable of Swarm Learning's, in lower case. Those are set for a script's container, which here is the
// site's trainer.
std::string swarm_variable(const char* name, const SiteFile& site);

// Fills in what the job leaves unsaid, and warns of what it overrules.
void grant_wishes(const workers::SwarmSettings& wishes, const SwarmFiles& files, Job& job);

}  // namespace covey
