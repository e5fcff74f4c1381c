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

struct LossSpec {
  Source function;             // empty unless it is the user's own
  std::vector<float> weights;  // of the classes, if stated
  bool is_balanced = false;
  float smoothing = 0;
  int ignored = -100;

  bool has_weights() const { return is_balanced || !weights.empty(); }
};

// The kind of a loss that is the user's function.
constexpr const char* kOwnLoss = "own";

// Among the patterns of `personal`: the tensors of every norm layer, whatever their names.
constexpr const char* kNorms = "norms";

struct ModelSpec {
  std::string name;  // a built-in's, or for messages, the source as the job wrote it
  Source source;     // empty for a built-in
  std::string initializer;
  std::vector<std::string> frozen;         // patterns of names
  std::vector<std::string> personal = {};  // the same, or kNorms
  Source init;                             // may be empty
  std::string loss;                        // its kind
  LossSpec loss_settings;

  bool is_imported() const { return !source.file.empty(); }
  bool is_saved_file() const { return is_imported() && source.function.empty(); }
};

Source parse_source(const Section& job, const std::string& key, const Path& folder);

// `builtins` are the names of the built-in models.
ModelSpec parse_model(const Section& job, const Path& folder, const std::vector<std::string>& builtins);

}  // namespace covey
