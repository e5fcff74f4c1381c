#pragma once

#include <functional>
#include <string>
#include <vector>

#include "base/files.h"
#include "base/random.h"

namespace covey::testing {

// Its seeds are the files in tests/fuzz/seeds/NAME.
struct FuzzedReader {
  std::string name;
  // The file has its seed's name, and lies alone in a folder. Reading must succeed or throw bad input.
  std::function<void(const Path& file)> read;
  const char* seeds = nullptr;  // another folder of seeds, from tests/fuzz/seeds
  const char* suffix = "";      // of the files in it that are seeds
  std::string (*mutate)(const Path& seed, RandomStream& random) = nullptr;  // for a format with checksums
};

std::vector<FuzzedReader> fuzzed_readers();

}  // namespace covey::testing
