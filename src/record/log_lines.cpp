#include "record/log_lines.h"

#include <fmt/core.h>

#include <fstream>
#include <nlohmann/json.hpp>

namespace covey {

std::string for_each_line(const Path& log, int64_t begin, int64_t end,
                          const std::function<void(std::string_view)>& take) {
  std::ifstream file(log, std::ios::binary);
  file.seekg(begin);
  for (std::string line; begin < end && std::getline(file, line); begin += std::ssize(line)) {
    if (file.eof()) return line;
    take(line += '\n');
  }
  return "";
}

int64_t for_each_round(const Path& log, int64_t begin, int64_t end,
                       const std::function<void(int, const nlohmann::json&)>& take) {
  int64_t damaged = 0;
  const auto take_text = [&](std::string_view text) {
    try {
      const auto line = nlohmann::json::parse(text);
      take(line.at("round"), line);
    } catch (const nlohmann::json::exception&) {
      ++damaged;
    }
  };
  // An editor may have dropped the last line's end.
  const std::string unended = for_each_line(log, begin, end, take_text);
  if (nlohmann::json::accept(unended)) take_text(unended);
  return damaged;
}

std::vector<LoggedTask> logged_tasks(const nlohmann::json& line) {
  std::vector<LoggedTask> tasks;
  if (!line.contains("tasks")) return tasks;
  for (const auto& [client, task] : line.at("tasks").items()) {
    const nlohmann::json& used_gpu = task.at("used_gpu");
    const nlohmann::json examples = task.value("examples", nlohmann::json());
    tasks.push_back({client, task.at("gpus"),
                     used_gpu.is_boolean() ? std::optional(used_gpu.get<bool>()) : std::nullopt,
                     task.at("start"), task.at("seconds"), examples.is_null() ? 0 : examples.get<int64_t>()});
  }
  return tasks;
}

void restore_line_ends(const Path& log) {
  std::ifstream file(log, std::ios::binary);
  std::string first;
  std::getline(file, first);
  const bool lacks_last_end = file.seekg(-1, std::ios::end).get() == '}';
  if (first.starts_with('{') && !first.ends_with('\r') && !lacks_last_end) return;
  if (first.empty()) return;
  std::string text = read_file(log);
  if (text.starts_with("\xef\xbb\xbf")) text.erase(0, 3);
  std::erase(text, '\r');
  // A line that a crash cut short stays so.
  if (lacks_last_end && nlohmann::json::accept(text.substr(text.rfind('\n') + 1))) text += '\n';
  write_atomically(log, text);
}

std::vector<std::pair<std::string, double>> curve_points(const nlohmann::json& line) {
  std::vector<std::pair<std::string, double>> points{{"round/seconds", line.at("seconds")}};
  for (const std::string split : {"train", "test", "validation"}) {
    if (!line.contains(split) || !line.at(split).is_object()) continue;
    for (const auto& [name, value] : line.at(split).items()) {
      if (value.is_number() && name != "examples")
        points.emplace_back(fmt::format("{}/{}", split, name), value);
    }
  }
  if (line.contains("test") && line.at("test").contains("spread") &&
      line.at("test").at("spread").is_object()) {
    const nlohmann::json& spread = line.at("test").at("spread");
    const std::string name = spread.at("of");
    points.emplace_back("test/worst client's " + name, spread.at(name == "loss" ? "max" : "min"));
  }
  if (line.contains("clip")) points.emplace_back("privacy/clip", line.at("clip"));
  if (line.contains("epsilon")) points.emplace_back("privacy/epsilon", line.at("epsilon"));
  return points;
}

}  // namespace covey
