// Compares and copies trees of files. Links are never followed, and sockets and pipes are passed over.
#pragma once

#include <array>
#include <map>

#include "base/files.h"

namespace covey::workers {

struct FolderEntry {
  std::filesystem::file_type type = std::filesystem::file_type::none;
  int64_t bytes = 0;
  std::array<int64_t, 3> stamp = {};  // its inode, and when that last changed

  bool operator==(const FolderEntry&) const = default;
};

// By relative path, so that a folder comes before what is in it.
using Listing = std::map<Path, FolderEntry>;

Listing list_folder(const Path& folder);

// The large files that have lain still for so long that any write would change their stamps.
Listing settled_files(Listing listing);

// The entries of `folder` that `copy` has too. Those that are as in `known_copied` are not read.
Listing entries_in_common(const Path& folder, const Listing& listing, const Path& copy,
                          const Listing& known_copied);

// A file keeps its time, and is on the disk when this returns. One that has gone meanwhile is passed over.
void copy_entry(const Path& source, const Path& target, std::filesystem::file_type type);

}  // namespace covey::workers
