// Each worker runs under a keeper: a second Covey process that outlives the run by just long enough to end
// everything that the worker started, however the run itself ends.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/descriptor.h"
#include "base/environment.h"
#include "base/files.h"

namespace covey::workers {

// The executable is a keeper when it is started under this name, which `pkill covey` does not match.
constexpr const char* kKeeperName = "keeper";
int run_keeper();

using Words = std::vector<std::string>;

struct Program {
  Words command = {};  // with none, the keeper only waits to clean up
  Environment environment = {};
  Path folder = {};
  Words cleanup = {};  // for what is no descendant, such as a container
  Path scratch = {};   // a folder to remove at the end
};

struct Ending {
  int start_error = 0;  // errno, if the program could not be started
  int wait_status = 0;

  bool is_success() const { return start_error == 0 && wait_status == 0; }
  std::string describe() const;  // "exited with status 3"
};

class KeptProcess {
 public:
  // The program writes to `output`, and the keeper holds `lease` open. Either may be -1.
  KeptProcess(const Program& program, int output, int lease);
  KeptProcess(const KeptProcess&) = delete;
  KeptProcess& operator=(const KeptProcess&) = delete;
  ~KeptProcess();

  int pid() const { return pid_; }

  // Readable once the program and all that it started have gone.
  int descriptor() const { return lifeline_.get(); }

  void kill() const;
  Ending wait();

 private:
  Descriptor lifeline_;
  int pid_ = 0;
  std::optional<Ending> ending_;
};

}  // namespace covey::workers
