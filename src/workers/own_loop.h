// A script for Swarm Learning. It owns its loop, and each task is its training from one merge to the next.
#pragma once

#include "workers/pool.h"

namespace covey::workers {

class OwnLoop {
 public:
  // Starts the script, and waits for its starting weights. The arguments must outlive this.
  OwnLoop(const Job& job, ClientFolders& folders, GpuChoice& gpus);

  // The starting weights, and then those of the latest task. They stay good until the next.
  const Reply& latest() const { return latest_; }

  // Once it has, `train` changes nothing.
  bool has_finished() const { return has_finished_; }

  // Throws if the script fails, and has no retry left.
  Placement train(int round, const StoredTensors& model);

  // Hands it the final model, and waits for it to exit. Throws if it fails.
  void finish(int round, const StoredTensors& model);

  Pool& pool() { return pool_; }

 private:
  void keep(const Reply& reply);

  const Job& job_;
  Pool pool_;
  Descriptor file_ = memory_file("covey-reply");
  Reply latest_;
  Placement placement_;
  bool has_finished_ = false;
  bool has_exited_ = false;
};

}  // namespace covey::workers
