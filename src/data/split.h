// The arrays of a training or test split, as the files hold them.
#pragma once

#include <optional>

#include "base/files.h"
#include "data/columns.h"

namespace covey {

// All have the same length, of at least one.
struct Split {
  Array x;
  Column y;
  std::optional<Column> client;
  std::vector<std::string> unused_arrays = {};  // of an archive
};

// Each file is IDX or .npy, plain or gzipped. `client` may be empty.
Split read_split(const Path& x, const Path& y, const Path& client);

// An .npz archive with the arrays x, y and, optionally, client.
Split read_split(const Path& archive);

}  // namespace covey
