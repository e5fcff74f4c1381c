// The small JSON files of authorities, identities and runs, each of which states its format.
#pragma once

#include <functional>
#include <nlohmann/json.hpp>

#include "base/files.h"

namespace covey::net {

using Json = nlohmann::json;

void write_stored(const Path& path, Json content);

// Throws bad input if the file is damaged, as it is if `take` misses a value, or from a later Covey.
void read_stored(const Path& path, const std::function<void(const Json&)>& take);

}  // namespace covey::net
