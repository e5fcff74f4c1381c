// Running other programs.
#pragma once

#include <string>
#include <vector>

#include "base/environment.h"
#include "base/files.h"

namespace covey {

// Runs a program, found on PATH, without a shell. Its output joins this process's stderr, so that stdout
// stays data. Returns its exit status, or 128 plus the signal that killed it. Throws bad input if it cannot
// start.
int run_program(const std::vector<std::string>& command, const std::string& missing_hint);

// What a program prints on stdout, or nothing if it fails or takes over ten seconds.
std::string output_of(const std::vector<std::string>& command, const Environment& environment,
                      const Path& folder);

// Replaces this process, looking for the command on the new environment's PATH. Returns errno if it cannot.
int become(const std::vector<std::string>& command, const Environment& environment);

// As exec and spawn take them, with a null at the end.
std::vector<char*> pointers_to(const std::vector<std::string>& words);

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
