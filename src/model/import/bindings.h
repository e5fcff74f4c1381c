// What the data offers an imported model beside its first input, which is the graph's last value.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "base/error.h"
#include "model/graph.h"

namespace covey {

struct Bindings {
  // Adds the array of this name to the graph, if there is one. `wanted` is the shape of an example's input.
  std::function<std::optional<ValueId>(const std::string& name, const Shape& wanted, bool as_integers)>
      array = {};
  std::optional<Shape> positions = {};  // of an example's labels, if cross-entropy is taken at each
  Shape targets = {};                   // of an example, under the other losses
  std::optional<int> logits = {};       // which of several results the job's loss takes
};

// Whether an example of one shape can be read in the other: if either is flat, or only axes of size 1 differ.
bool reshapes_plainly(const Shape& given, const Shape& wanted);

// Throws bad input, naming `origin`, if outputs and targets both have axes and those differ.
void require_targets_shape(const Shape& outputs, const Bindings& bindings, const std::string& origin);

// For a second input that the data has no array for.
Error unnamed_inputs(const std::string& origin, const std::string& first, const std::string& second);

}  // namespace covey
