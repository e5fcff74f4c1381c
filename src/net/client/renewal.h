// When a site asks for a new certificate. That goes by the server's clock, since the server judges its dates.
#pragma once

#include <mutex>

#include "base/clock.h"
#include "net/pki/identity.h"

namespace covey::net {

class Connection;

class Renewal {
 public:
  // From any thread. A server of an earlier release gives 0.
  void set_server_time(int64_t time);

  // From one thread. Whether the folder now has another certificate than the connection began with.
  bool renew_if_due(const IdentityFolder& folder, Connection& connection);

 private:
  int64_t server_time() const;

  mutable std::mutex mutex_;
  int64_t told_time_ = 0;
  Stopwatch since_told_;
  std::optional<Stopwatch> since_asked_;
  std::string last_warning_;
};

}  // namespace covey::net
