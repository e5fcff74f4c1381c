// Which of an archive's arrays are a split's inputs, labels and clients, by the names that people give them.
#pragma once

#include <string>
#include <vector>

#include "base/files.h"

namespace covey {

struct ArrayNames {
  // `role` is train or test. Throws bad input unless the inputs and the labels are plain to see.
  ArrayNames(const Path& archive, const std::vector<std::string>& names, const std::string& role);

  std::string x;
  std::string y;
  std::string client;               // may be empty
  std::vector<std::string> unused;  // but for those of other splits
};

}  // namespace covey
