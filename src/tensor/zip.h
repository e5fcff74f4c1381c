// Zip archives, stored or compressed.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "base/files.h"
#include "tensor/byte_source.h"

namespace covey {

// Whether the file starts as a zip archive does.
bool is_zip(const Path& path);

struct ZipMember {
  std::string name;
  std::span<const std::byte> bytes;
  bool is_compressed = false;
};

// Without dates, so equal members give equal bytes.
void write_zip(const Path& path, const std::vector<ZipMember>& members);
std::string encode_zip(const std::vector<ZipMember>& members);

class ZipFile {
 public:
  // `crowded_hint` is the next step if the archive has too many members.
  ZipFile(Path path, const std::string& crowded_hint);

  const Path& path() const { return path_; }

  // In the archive's order.
  const std::vector<std::string>& names() const { return names_; }
  bool has(const std::string& name) const { return members_.contains(name); }

  // As the archive claims it.
  int64_t size(const std::string& name) const { return members_.at(name).size; }

  // `label` names the member in errors. Only one member is open at a time.
  std::unique_ptr<ByteSource> open(const std::string& name, std::string label);

 private:
  struct Member {
    uint64_t position = 0;
    uint64_t number = 0;
    int64_t size = 0;
    bool compressed = false;
  };

  Path path_;
  int64_t file_bytes_;
  std::unique_ptr<void, int (*)(void*)> archive_;
  std::vector<std::string> names_;
  std::map<std::string, Member> members_;
};

}  // namespace covey
