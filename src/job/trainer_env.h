// `trainer.env`, whose values may be secrets. What is stored of a job holds only where each is to be found.
#pragma once

#include <map>
#include <string>

#include "base/files.h"
#include "job/document.h"

namespace covey {

class Section;

// Without `needs_values`, as at a server, those that are not written out are not looked for.
std::map<std::string, std::string> parse_env(const Section& trainer, const Path& job_dir, bool needs_values);

// For what an earlier version stored: a job, and a job's flattened keys.
Document without_env_values(Document job);
void hide_env_values(std::map<std::string, std::string>& keys);

}  // namespace covey
