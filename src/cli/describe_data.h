// What `covey data` prints.
#pragma once

#include <string>

#include "app/read_splits.h"

namespace covey {

std::string describe_as_text(const LoadedData& loaded);
std::string describe_as_json(const LoadedData& loaded);

}  // namespace covey
