// `covey doctor`: reads a machine and a Python, repairs it if asked to, and diagnoses it.
#pragma once

#include <memory>

#include "app/options.h"
#include "doctor/diagnosis.h"

namespace covey {

struct Examination {
  std::unique_ptr<doctor::Facts> facts;
  doctor::Diagnosis diagnosis = {};
  std::vector<Path> changed = {};  // what --fix or --undo made or removed
};

Examination examine(const DoctorOptions& options);

}  // namespace covey
