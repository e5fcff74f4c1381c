// NumPy's .npz archives, stored or compressed.
#pragma once

#include <string>
#include <vector>

#include "tensor/array.h"
#include "tensor/zip.h"

namespace covey {

class NpzFile {
 public:
  explicit NpzFile(Path path);

  // The arrays' names, in the archive's order and without ".npy".
  const std::vector<std::string>& names() const { return names_; }
  bool has(const std::string& name) const;

  // Throws bad input, listing what the archive holds, if the array is not there.
  Array read(const std::string& name);

 private:
  ZipFile archive_;
  std::vector<std::string> names_;
};

}  // namespace covey
