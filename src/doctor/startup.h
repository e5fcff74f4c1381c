// What would happen if a framework were imported and used in some environment: which files it would get.
#pragma once

#include "doctor/facts.h"
#include "doctor/loader.h"

namespace covey::doctor {

struct Startup {
  const Framework* framework;  // null for a program that opens only the driver, as Covey does
  Environment environment;     // with what a lasting fix changes
  Process process;

  std::string module() const { return framework != nullptr ? framework->module : ""; }
};

// First the program without a framework, and then each one that is built for CUDA.
std::vector<Startup> simulate_startups(const Facts& facts, const Environment& environment);

}  // namespace covey::doctor
