// Reads a JSON file that Covey wrote, whose key `format` is the version of its layout.
#pragma once

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/files.h"
#include "base/text.h"
#include "base/units.h"

namespace covey {

// Throws bad input if the file is from a later Covey, or is damaged, as it is if `take` misses a value.
inline void read_versioned_json(const Path& path, int newest_format, const char* hint_if_damaged,
                                const std::function<void(const nlohmann::json&)>& take) {
  try {
    const auto content = nlohmann::json::parse(read_file(path, 256 * kMiB));
    if (const int format = content.at("format"); format > newest_format) {
      throw bad_input(
          fmt::format("{} is from a newer version of Covey: it has format {}, and this one reads format {}",
                      path.string(), format, newest_format),
          "upgrade Covey");
    }
    take(content);
  } catch (const nlohmann::json::exception& problem) {
    throw bad_input(fmt::format("{} is damaged: {}", path.string(), printable(problem.what())),
                    hint_if_damaged);
  }
}

}  // namespace covey
