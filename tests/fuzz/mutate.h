#pragma once

#include <string>

#include "base/random.h"

namespace covey::testing {

// The bytes after a few random edits, of the kinds that upset parsers.
std::string mutated(std::string bytes, RandomStream& random);

}  // namespace covey::testing
