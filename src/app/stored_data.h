// Data that has been read, as files in a folder. Only the build that wrote them reads them.
#pragma once

#include <nlohmann/json.hpp>

#include "app/read_splits.h"

namespace covey {

// Returns the description, which names the files. Equal arrays share one.
nlohmann::json store_data(LoadedData& loaded, const Path& folder);

// Throws bad input if a file is missing or cut short.
LoadedData map_stored_data(const nlohmann::json& description);

// All of a job that reading depends on.
nlohmann::json reading_terms(DataSpec spec);

}  // namespace covey
