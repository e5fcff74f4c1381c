// A share of the host's GPUs, or a place in the queue for one.
#pragma once

#include <set>

#include "gpu/attribution.h"

namespace covey::gpu {

class Lease {
 public:
  // Joins the queue. The monitor must outlive the lease.
  Lease(Monitor& monitor, Request request, std::string label);
  Lease(const Lease&) = delete;
  Lease& operator=(const Lease&) = delete;
  ~Lease();

  // Whether it is held by now. With `takes_all`, it reserves all that the GPU has available.
  bool try_acquire(bool takes_all = false);

  // Says why, if it has to wait. Throws if a signal stops it.
  void acquire(bool takes_all = false);

  // "waiting for 20.0 GiB on a GPU: GPU 0 has ...", as of the last try.
  std::string reason_to_wait() const;

  // Keeps its place in the queue.
  void ask_for(Request request, std::string label, bool is_extra);

  // As of the last try: whether so many bytes would fit once the holders left, and a GPU's room without this
  // lease.
  bool could_ever_have(int64_t bytes) const;
  const Room& room_at_last_try(const GpuInfo& gpu) const { return rooms_.at(gpu.key()); }

  // Of a lease that is held. It then shares its GPUs, if it did not.
  void resize(int64_t bytes);
  void rename(std::string label);
  void add_root(int pid);

  // The ticket of the first request of another process that waits for one of these GPUs.
  std::optional<int64_t> first_held_up() const;

  // For each GPU, from readings no older than `seconds`.
  std::vector<Use> measure(double seconds);

  // Once its processes have gone. Where the driver does not say whose memory is whose, any that it has yet to
  // free would be taken for the next holder's.
  bool is_memory_back() const;

  const Claim& claim() const { return claim_; }
  std::vector<GpuInfo> gpus() const;

  // A process that inherits this keeps the lease for as long as it lives.
  int descriptor() const { return file_.get(); }
  Path lease_folder_within() const { return LeaseTable::folder_within(path_); }

 private:
  Monitor& monitor_;
  Claim claim_;
  Descriptor file_;
  Path path_;
  Rooms rooms_;
  int ahead_ = 0;
  std::set<std::string> shared_;                // the GPUs on which it has not always been the only lease
  std::map<std::string, int64_t> free_in_use_;  // on opaque GPUs, the free memory when it was last measured
};

}  // namespace covey::gpu
