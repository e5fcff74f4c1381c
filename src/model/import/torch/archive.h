// The members of a .pt2 file, which is a zip archive with one top folder.
#pragma once

#include <map>
#include <string>

#include "model/import/torch/exported.h"
#include "tensor/zip.h"

namespace covey::torch {

class Archive {
 public:
  // Refuses, with advice, PyTorch's other kinds of file.
  Archive(const Path& path, std::string origin);

  // Members are named from the top folder.
  bool has(const std::string& member) const { return zip_.has(folder_ + member); }

  // The text of a JSON member, if its size and nesting are within the limits.
  std::string read_json_text(const std::string& member);

  // Copies a strided tensor out of a member of raw elements, and adds it to `tensors`. If an earlier call
  // took the very same elements, adds nothing and returns the name given then.
  std::string take_tensor(const std::string& name, const std::string& member, const TensorFacts& facts,
                          int64_t offset, Tensors& tensors);

  Error damaged(const std::string& detail) const;

 private:
  struct Taken {
    std::string name;
    TensorFacts facts;
    int64_t end_byte = 0;
  };

  struct Storage {
    LargeBytes bytes;
    std::map<int64_t, Taken> taken;  // by first byte
  };

  LargeBytes read(const std::string& member);

  std::string origin_;
  ZipFile zip_;
  std::string folder_;
  std::map<std::string, Storage> storages_;
};

}  // namespace covey::torch
