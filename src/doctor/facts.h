// All that the doctor reads from the files, once, before any rule is applied.
#pragma once

#include <set>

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
  Path links_home;  // where a repair may make folders of links; empty if nowhere

  // Finding it means searching a file of 30 MB.
  Version ptxas_version(const Path& path) const;

  // The names such as "libcudnn_ops.so" that a library of cuDNN's holds as text, in order to open them.
  const std::set<std::string>& cudnn_parts_named_in(const Path& path) const;

 private:
  mutable std::map<Path, Version> ptxas_versions_;
  mutable std::map<Path, std::set<std::string>> cudnn_parts_;
};

}  // namespace covey::doctor
