// Which of an archive's arrays are a split's inputs, labels and clients, by the names that people give them.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "data/source.h"

namespace covey {

struct ArrayNames {
  // Throws bad input unless the inputs and the labels are plain to see.
  ArrayNames(const Path& archive, const std::vector<std::string>& names, const SplitSource& source);

  std::string x;
  std::string x_key;                          // see `array_key`
  std::string y;                              // empty if there is none, and none is needed
  std::string client;                         // may be empty
  std::vector<std::string> unused;            // but for those of other splits
  std::map<std::string, std::string> by_key;  // those that a model may ask for
  bool is_y_chosen = false;                   // by the job, and not by its name
  bool is_client_chosen = false;
};

}  // namespace covey
