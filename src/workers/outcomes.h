// The outcomes of a round's tasks, which come in any order and are handed on in one.
#pragma once

#include <functional>

#include "workers/worker.h"

namespace covey::workers {

// A task's last attempt.
struct Outcome : Attempt {
  Placement placement = {};
};

// Only one reply that is ahead of its turn stays in memory. The others wait in a file on the disk.
class Outcomes {
 public:
  explicit Outcomes(Path folder) : folder_(std::move(folder)) {}

  // For a worker to reply in. These are used again, since fresh pages cost more than a copy into them.
  Descriptor reply_file();

  void restart() { next_ = 0; }
  size_t delivered() const { return next_; }

  void add(size_t place, Outcome outcome) { waiting_.emplace(place, std::move(outcome)); }

  // Hands on all whose turn has come.
  void deliver(const std::function<void(Outcome&)>& take);

  // Between rounds, when a checkpoint may need their memory.
  void release_large_files();

 private:
  void move_to_disk(Outcome& outcome);

  Path folder_;
  size_t next_ = 0;
  std::map<size_t, Outcome> waiting_;
  std::vector<Descriptor> spare_files_;
  Descriptor disk_;
  off_t disk_bytes_ = 0;
};

}  // namespace covey::workers
