// Turns a repair of the environment into one that a Python can make for itself. The loader reads its path
// before Python starts, so the libraries that the repair would have changed are loaded by their paths
// instead.
#pragma once

#include "doctor/facts.h"

namespace covey::doctor {

// Adds to `facts.fix`. False if the repair leaves nothing to add.
bool plan_fix(Facts& facts);

}  // namespace covey::doctor
