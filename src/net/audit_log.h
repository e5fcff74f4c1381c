// What a site or a server has done, with times. Each line has a hash of itself and of all before it, so one
// that is changed, removed or moved shows.
#pragma once

#include <mutex>

#include "net/journal.h"

namespace covey::net {

class AuditLog {
 public:
  // In an identity's folder, or an authority's.
  explicit AuditLog(const Path& folder);

  // From any thread. With `syncs`, the entry is on the disk when this returns.
  void add(const char* event, Json facts, bool syncs = true);

  struct Reading {
    int64_t entries = 0;
    std::string last_hash = {};
    int64_t first_broken = 0;  // the line at which the chain fails, or 0
  };

  // Hands on every entry that can be read.
  static Reading read(const Path& folder, const std::function<void(const Json&)>& take);

 private:
  std::mutex mutex_;
  std::string last_line_;
  Journal journal_;
};

}  // namespace covey::net
