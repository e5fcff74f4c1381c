// What `covey doctor` prints.
#pragma once

#include "doctor/diagnosis.h"

namespace covey {

// `changed` are the paths that --fix or --undo made or removed.
void print_diagnosis(const doctor::Facts& facts, const doctor::Diagnosis& diagnosis,
                     const std::vector<Path>& changed, bool json);

}  // namespace covey
