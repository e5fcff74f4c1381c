// Running other programs.
#pragma once

#include <string>
#include <vector>

#include "base/files.h"

namespace covey {

// Runs a program, found on PATH, without a shell. Its output joins this process's stderr, so that stdout
// stays data. Returns its exit status, or 128 plus the signal that killed it. Throws bad input if it cannot
// start.
int run_program(const std::vector<std::string>& command, const std::string& missing_hint);

// A private folder that is removed with this object.
class TemporaryFolder {
 public:
  TemporaryFolder();
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder();

  const Path& path() const { return path_; }

 private:
  Path path_;
};

}  // namespace covey
