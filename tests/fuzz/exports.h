// Fuzzing the import of .pt2 files.
#pragma once

#include <string>

#include "base/files.h"
#include "base/random.h"

namespace covey::testing {

// Imports the model and, if it is small, trains it: a setting that is not checked shows only in a kernel.
void import_and_train(const Path& file);

// The archive with numbers or names changed in its JSON, and valid checksums, so that the change is looked
// at.
std::string mutated_export(const Path& seed, RandomStream& random);

}  // namespace covey::testing
