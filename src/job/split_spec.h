// `data.train` and `data.test`: where a split is, and how to read it.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/files.h"

namespace covey {

class Section;

struct SplitSpec {
  // Either a file for each array ...
  Path x;
  Path y;
  Path client_ids;

  // ... or files, folders or patterns that hold the whole split.
  std::vector<Path> paths;
  bool is_list = false;
  std::vector<std::string> stated;  // which of the keys below are given
  std::string split;
  std::vector<std::string> labels;
  std::string client;
  std::vector<std::string> ignore;
  std::optional<bool> header;
  char delimiter = 0;
  char decimal = 0;
  std::string dates;
  std::string sheet;
  std::vector<std::string> images;
  std::string mask;
  Path image_folder;
};

std::optional<SplitSpec> parse_split(const Section& data, const std::string& key, const Path& folder);

}  // namespace covey
