#include <fmt/core.h>

#include "cli/commands.h"
#include "job/job_keys.h"
#include "job/schema.h"
#include "model/builtin/builtins.h"

namespace covey {

void schema_command(bool of_site) {
  KeyChoices choices;
  for (const std::string& name : builtin_names()) choices["model"].push_back({name});
  fmt::print("{}\n", of_site ? site_schema(site_keys()) : job_schema(job_keys(), choices));
}

}  // namespace covey
