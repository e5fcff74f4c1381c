// Reads metrics.jsonl back.
#pragma once

#include <nlohmann/json_fwd.hpp>

#include "base/files.h"

namespace covey {

// Calls `take` with each whole line between these two offsets, and its round. Returns how many lines were
// damaged: those that are not a round's, and those on which `take` throws a JSON error.
int64_t for_each_round(const Path& log, int64_t begin, int64_t end,
                       const std::function<void(int, const nlohmann::json&)>& take);

// The numbers of a line that make curves, named as "train/loss", "test/accuracy" or "round/seconds".
std::vector<std::pair<std::string, double>> curve_points(const nlohmann::json& line);

// A checkpoint counts the log in bytes, which Git or an editor on Windows may have changed.
void restore_line_ends(const Path& log);

}  // namespace covey
