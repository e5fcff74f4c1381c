// The mounts that keep a container from private keys, and from what says who a site is and what it runs.
#pragma once

#include <set>

#include "job/job.h"

namespace covey::workers {

class MountGuards {
 public:
  // Looks through the job's folder for identities and authorities. `blank` is an empty file.
  MountGuards(const Job& job, Path blank);

  // Those to lay over these, wherever they show a guarded file. A mount of that very file is left as it is.
  std::vector<Mount> over(const std::vector<Mount>& mounts) const;

 private:
  void guard_key(const Path& key);

  Path blank_;
  std::set<Path> hidden_;
  std::set<Path> read_only_;
};

}  // namespace covey::workers
