// Each worker runs under a supervisor: a second Covey process that outlives the run by just long enough to
// end everything that the worker started, however the run itself ends.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/descriptor.h"
#include "base/environment.h"
#include "base/files.h"

namespace covey::workers {

// The executable is a supervisor when it is started under this name, which `pkill covey` does not match.
constexpr const char* kSupervisorName = "keeper";
int run_supervisor();

using Words = std::vector<std::string>;

struct Program {
  Words command = {};  // with none, the supervisor only waits to clean up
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

// A program that has been started. Its end kills it, and waits.
class Process {
 public:
  virtual ~Process() = default;

  virtual int pid() const = 0;

  // Readable once the program and all that it started have gone.
  virtual int descriptor() const = 0;

  virtual void kill() const = 0;
  virtual Ending wait() = 0;
};

class SupervisedProcess final : public Process {
 public:
  // The program writes to `output`, and the supervisor holds `lease` open. Either may be -1.
  SupervisedProcess(const Program& program, int output, int lease);
  SupervisedProcess(const SupervisedProcess&) = delete;
  SupervisedProcess& operator=(const SupervisedProcess&) = delete;
  ~SupervisedProcess() override;

  int pid() const override { return pid_; }
  int descriptor() const override { return lifeline_.get(); }
  void kill() const override;
  Ending wait() override;

 private:
  Descriptor lifeline_;
  int pid_ = 0;
  std::optional<Ending> ending_;
};

}  // namespace covey::workers
