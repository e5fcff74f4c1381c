// The keys of a job that say what is trained: `model`, `initializer`, `init` and `loss`.
#pragma once

#include <string>
#include <vector>

#include "base/files.h"

namespace covey {

class Section;

// A file, and for a Python file the function in it to call.
struct Source {
  Path file;
  std::string function;
};

struct ModelSpec {
  std::string name;  // a built-in's, or for messages, the source as the job wrote it
  Source source;     // empty for a built-in
  std::string initializer;
  Source init;  // may be empty
  std::string loss;

  bool is_imported() const { return !source.file.empty(); }
};

Source parse_source(const Section& job, const std::string& key, const Path& folder);

// `builtins` are the names of the built-in models.
ModelSpec parse_model(const Section& job, const Path& folder, const std::vector<std::string>& builtins);

}  // namespace covey
