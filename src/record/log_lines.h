// Reads metrics.jsonl back.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <optional>

#include "base/files.h"

namespace covey {

// Calls `take` with each line that starts between these two offsets, with its line end. A last line that has
// none was cut short or is being written, and is returned instead.
std::string for_each_line(const Path& log, int64_t begin, int64_t end,
                          const std::function<void(std::string_view)>& take);

// Calls `take` with each whole line between these two offsets, and its round. Returns how many lines were
// damaged: those that are not a round's, and those on which `take` throws a JSON error.
int64_t for_each_round(const Path& log, int64_t begin, int64_t end,
                       const std::function<void(int, const nlohmann::json&)>& take);

// The numbers of a line that make curves, named as "train/loss", "test/accuracy" or "round/seconds".
std::vector<std::pair<std::string, double>> curve_points(const nlohmann::json& line);

struct LoggedTask {
  std::string client;
  std::vector<std::string> gpus;
  std::optional<bool> used_gpu;
  double start = 0;
  double seconds = 0;
  int64_t examples = 0;
};

// Only scripts and sites have them. Throws a JSON error if they are damaged.
std::vector<LoggedTask> logged_tasks(const nlohmann::json& line);

// A checkpoint counts the log in bytes, which Git or an editor on Windows may have changed.
void restore_line_ends(const Path& log);

}  // namespace covey
