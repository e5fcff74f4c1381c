// A table of keys as a JSON Schema, for editors.
#pragma once

#include <string>

#include "job/job_key.h"

namespace covey {

// In draft 7, which editors know best. They check each key alone, and leave the rules between keys to the
// parser. `choices` must have an entry for each key whose choices are supplied.
std::string job_schema(const JobKeys& keys, const KeyChoices& choices);
std::string site_schema(const JobKeys& keys);

}  // namespace covey
