// The arrays of an HDF5 file on a disk, in their own types.
#pragma once

#include <string>
#include <vector>

#include "tensor/array.h"

namespace covey {

// Its methods throw bad input that names the file and the array.
class Hdf5File {
 public:
  explicit Hdf5File(const Path& path);
  Hdf5File(const Hdf5File&) = delete;
  Hdf5File& operator=(const Hdf5File&) = delete;
  ~Hdf5File();

  struct Members {
    std::vector<std::string> groups;
    std::vector<std::string> arrays;
  };

  // In the order of their names' bytes. The root is "/".
  Members members(const std::string& group) const;

  int64_t length(const std::string& path) const;
  bool holds_text(const std::string& path) const;
  std::vector<std::string> texts(const std::string& path) const;

  // Adds its rows to `array`, whose type and further axes it must have, unless that is still empty.
  void append_numbers(const std::string& path, Array& array) const;

 private:
  std::string name_;
  int64_t file_bytes_;
  int64_t file_;
};

}  // namespace covey
