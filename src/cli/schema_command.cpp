#include <fmt/core.h>

#include "app/catalogue.h"
#include "cli/commands.h"
#include "job/job_keys.h"
#include "job/schema.h"

namespace covey {

void schema_command(bool of_site) {
  const Catalogue catalogue = builtin_catalogue();
  KeyChoices choices{{"algorithm", catalogue.algorithms}};
  for (const std::string& name : catalogue.models) choices["model"].push_back({name});
  fmt::print("{}\n", of_site ? site_schema(site_keys()) : job_schema(job_keys(), choices));
}

}  // namespace covey
