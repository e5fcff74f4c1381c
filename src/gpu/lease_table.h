// The leases of every Covey process on the host, as files in one folder. Each is locked by its holder, and
// the kernel drops that lock however the holder dies, so a file that nobody has locked counts for nothing.
#pragma once

#include <algorithm>
#include <csignal>

#include "base/descriptor.h"
#include "base/files.h"
#include "gpu/admission.h"

namespace covey::gpu {

constexpr const char* kLeaseFolderVariable = "COVEY_LEASE_DIR";

// A lease, or a place in the queue for one.
struct Claim {
  int64_t ticket = 0;  // the queue's order
  int pid = 0;
  std::string user = {};
  std::string label;
  Request request;
  Keys granted = {};                            // empty while it waits
  std::map<std::string, int64_t> outside = {};  // by key, as in Holding
  std::string pid_namespace = {};
  std::vector<int> roots = {};  // its use of the GPU is that of these processes and their descendants

  // Its process has another lease that will do the work in time, so nobody gives way to it.
  bool is_extra = false;

  bool waits() const { return granted.empty(); }
  bool holds(const std::string& key) const { return std::ranges::count(granted, key) > 0; }
};

// The whole table, which no other process can read or change while this exists.
class LeaseTable {
 public:
  LeaseTable();

  // In order of ticket. One that waits and has stopped asking, as under Ctrl-Z, is left out.
  const std::vector<Claim>& claims() const { return claims_; }

  // Gives the claim its ticket and its file. The claim lasts while any process has the descriptor open.
  std::pair<Descriptor, Path> enter(Claim& claim) const;

  void update(const Descriptor& file, const Claim& claim) const;

  static void remove(const Path& file);

  // The table of the processes that a lease's holder starts, which share what it holds.
  static Path folder_within(const Path& file) { return file.string() + ".within"; }

 private:
  void read(const Path& file);

  // Ctrl-Z waits for the lock to be given up, or it would stop every Covey on the host.
  struct NoSuspending {
    NoSuspending();
    ~NoSuspending();
    sigset_t earlier{};
  };

  Path folder_;
  std::optional<NoSuspending> no_suspending_;
  Descriptor lock_;
  std::vector<Claim> claims_;
  int64_t last_ticket_ = 0;
};

}  // namespace covey::gpu
