#pragma once

#include <cstdlib>
#include <fstream>
#include <string>

#include "base/error.h"
#include "base/files.h"

namespace covey::testing {

class ScratchFolder {
 public:
  ScratchFolder() {
    std::string name = std::filesystem::temp_directory_path() / "covey-test-XXXXXX";
    ensure(mkdtemp(name.data()) != nullptr, "a temporary folder can be made");
    path_ = name;
  }
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  const Path& path() const { return path_; }

  Path write(const Path& name, const std::string& bytes) const {
    make_folder((path_ / name).parent_path());
    std::ofstream(path_ / name, std::ios::binary) << bytes;
    return path_ / name;
  }

 private:
  Path path_;
};

}  // namespace covey::testing
