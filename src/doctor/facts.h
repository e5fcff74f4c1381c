// All that the doctor reads from the files, once, before any rule is applied.
#pragma once

#include "doctor/frameworks.h"
#include "doctor/host.h"
#include "doctor/lasting_fix.h"
#include "doctor/system_libraries.h"

namespace covey::doctor {

struct Facts {
  // `program` is a Python, if there is one to look at.
  Facts(Tree files, const std::optional<Path>& program, Environment variables);
  Facts(const Facts&) = delete;
  Facts& operator=(const Facts&) = delete;

  Tree tree;
  Environment environment;
  SystemLibraries libraries{tree};
  Host host;
  PythonEnvironment python;  // empty without one
  std::vector<Framework> frameworks;
  LastingFix fix;

  // Finding it means searching a file of 30 MB.
  Version ptxas_version(const Path& path) const;

 private:
  mutable std::map<Path, Version> ptxas_versions_;
};

}  // namespace covey::doctor
