// The kernels that timing has chosen for products, and their form as a file. docs/tuning.md describes it.
#pragma once

#include <map>
#include <string>

namespace covey::cuda {

struct KernelChoice {
  std::string kernel;
  int parts = 1;
  bool adds_apart = false;  // its parts, in a launch of their own

  bool operator==(const KernelChoice&) const = default;
};

// By a product's signature, and then by how many clients its launch covers.
using Tuning = std::map<std::string, std::map<int, KernelChoice>>;

// Times hold for one card and one build of the kernels alone.
struct TuningFile {
  std::string card;
  std::string build;
  Tuning choices = {};

  std::string text() const;

  // Throws bad input, naming `origin`, if the text is not such a file's.
  static TuningFile parse(std::string_view text, const std::string& origin);
};

}  // namespace covey::cuda
