// Arrays by name, whatever holds them.
#pragma once

#include <functional>

#include "data/formats/formats.h"

namespace covey {

struct ArraySet {
  Path origin;
  std::vector<std::string> names;
  std::function<Array(const std::string& name)> read;
};

Split read_array_set(const ArraySet& file, const SplitSource& source);

}  // namespace covey
