// Images in one folder, and their masks in another.
#pragma once

#include <optional>

#include "data/split.h"

namespace covey {

struct FolderPair {
  Path images;
  Path masks;          // empty for scans that are only to be predicted
  std::string client;  // may be empty
};

// Those in the folder itself, or else in each of its folders, which are then clients.
std::vector<FolderPair> find_folder_pairs(const Path& folder, const SplitSource& source);

Split read_folder_pairs(const std::vector<FolderPair>& pairs, const SplitSource& source);

}  // namespace covey
