// NumPy's .npz archives, stored or compressed.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "base/files.h"
#include "tensor/array.h"

namespace covey {

// Whether the file starts as a zip archive does.
bool is_zip(const Path& path);

class NpzFile {
 public:
  explicit NpzFile(Path path);

  // The arrays' names, in the archive's order and without ".npy".
  const std::vector<std::string>& names() const { return names_; }
  bool has(const std::string& name) const;

  // Throws bad input, listing what the archive holds, if the array is not there.
  Array read(const std::string& name);

 private:
  Path path_;
  int64_t file_bytes_;
  std::unique_ptr<void, int (*)(void*)> archive_;
  std::vector<std::string> names_;
};

}  // namespace covey
