// Walks an exported program, op by op.
#pragma once

#include <set>
#include <string>

#include "model/import/torch/exported.h"
#include "model/import/torch/traced.h"

namespace covey::torch {

// Throws Unsupported, listing them all, if any op has no translator or has lost its gradient.
void require_translatable(const Exported& exported);

struct Translation {
  std::vector<Traced> results;
  bool returns_probabilities = false;  // in its first result
  std::set<std::string> warnings;
};

// `inputs` are in the program's order. Throws Unsupported, naming the module, for what cannot be run.
Translation translate(const BatchRules& rules, const Exported& exported, const std::vector<Traced>& inputs);

}  // namespace covey::torch
