// The listed sites that can no longer join, since their certificates were revoked or have expired.
#pragma once

#include <mutex>

#include "base/clock.h"
#include "job/job.h"
#include "net/pki/authority.h"

namespace covey::net {

class Exclusions {
 public:
  // The references must outlive this.
  Exclusions(const Job& job, const Authority& authority) : job_(job), authority_(authority) {}

  // Called often, from one thread, and reads the authority's folder now and then. Throws if no site is left.
  void refresh(const std::function<bool(int site)>& is_connected);

  // From any thread. Why rounds go on without the site, as in "was revoked". Empty if they do not.
  std::string reason(int site) const;

 private:
  struct Entry {
    std::string reason;
    Stopwatch since_found = {};
    bool is_in_force = false;
  };

  std::map<int, std::string> find(const std::function<bool(int site)>& is_connected);

  const Job& job_;
  const Authority& authority_;
  Stopwatch since_read_;
  double pause_seconds_ = 0;
  bool has_warned_ = false;
  mutable std::mutex mutex_;
  std::map<int, Entry> entries_;
};

}  // namespace covey::net
