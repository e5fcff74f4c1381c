// The temporary folder of a run's workers, with the Python client and their sockets.
#pragma once

#include "base/process.h"
#include "workers/supervisor.h"

namespace covey::workers {

// A temporary folder that is removed even if this process is killed.
class KeptFolder : public TemporaryFolder {
 private:
  SupervisedProcess remover_{{.scratch = path()}, -1, -1};
};

class Scratch {
 public:
  explicit Scratch(std::string api);

  // All that a container needs to see. Any user may read it who can reach it.
  Path shared() const { return folder_.path() / "shared"; }

  // For files that only this user may reach.
  const Path& path() const { return folder_.path(); }

  // The client's folder, and the stand-ins' if the API has any.
  std::string python_path() const;

  Path new_socket() { return shared() / (std::to_string(++sockets_) + ".socket"); }

 private:
  std::string api_;
  KeptFolder folder_;
  int sockets_ = 0;
};

}  // namespace covey::workers
