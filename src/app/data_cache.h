// Where converted data, and data that is too large for memory, are kept between runs.
#pragma once

#include <nlohmann/json.hpp>

#include "base/files.h"

namespace covey {

// The folder for one source, which need not exist yet. Empty where there is no cache to write in.
Path cache_entry(const std::string& kind, const std::string& source);

// Makes the folder, and waits until no other process is filling it. It also removes the entries that have not
// been used for a month.
std::unique_ptr<File> hold_cache_entry(const Path& entry);

// By path, the size and the time of change of each, or null for one that is missing.
nlohmann::json stamps_of(const std::vector<std::string>& paths);
bool are_current(const nlohmann::json& stamps);

}  // namespace covey
