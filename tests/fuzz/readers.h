#pragma once

#include <functional>
#include <string>
#include <vector>

#include "base/files.h"

namespace covey::testing {

// Its seeds are the files in tests/fuzz/seeds/NAME.
struct FuzzedReader {
  std::string name;
  // The file has its seed's name, and lies alone in a folder. Reading must succeed or throw bad input.
  std::function<void(const Path& file)> read;
};

std::vector<FuzzedReader> fuzzed_readers();

}  // namespace covey::testing
