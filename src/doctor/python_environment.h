// A Python's folders and installed distributions, worked out from its files as its `site` module would.
#pragma once

#include "base/environment.h"
#include "doctor/tree.h"
#include "doctor/version.h"

namespace covey::doctor {

struct Distribution {
  std::string name;     // in lower case, with dashes
  std::string version;  // whole, as in "2.14.0+nv23.11"
  Path folder;          // its dist-info

  // For NVIDIA's wheels: the size that its RECORD gives each library, or -1.
  std::map<Path, int64_t> libraries = {};

  Path site() const { return folder.parent_path(); }

  // For NVIDIA's wheels: the CUDA that it is for, or 0.
  int cuda_major() const;
};

struct PythonEnvironment {
  Path program;
  std::string kind;  // "venv", "conda", "system" or "standalone"
  Path prefix;
  std::vector<Path> sites;  // in the order of sys.path
  std::vector<Distribution> distributions;
  std::vector<Path> carried_libraries;  // named libnv*, that packages have brought for themselves

  // The folder that is this environment's own to add to. For the system's Python, that is the user's.
  Path own_site;

  // The first on the path, or null.
  const Distribution* find(const std::string& name) const;

  // The start of a command line that installs into it.
  std::string pip() const;
  bool uses_uv = false;
};

// A name is looked for on PATH. Empty if nothing is there, not even a link.
std::optional<Path> find_program(const Tree& tree, const std::string& name, const Environment& environment);

PythonEnvironment gather_python(const Tree& tree, const Path& program, const Environment& environment);

}  // namespace covey::doctor
