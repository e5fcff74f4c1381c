// Room on the disk for updates that have arrived and are not yet counted, so that none waits in memory.
#pragma once

#include <memory>
#include <mutex>
#include <set>

#include "base/descriptor.h"
#include "base/files.h"

namespace covey::net {

class Spool : public std::enable_shared_from_this<Spool> {
 public:
  Spool(const Path& folder, int64_t slot_bytes);

  int descriptor() const { return file_.get(); }
  int64_t slot_bytes() const { return slot_bytes_; }

  // The offset of a slot, which is free again when the last copy of the pointer goes.
  std::shared_ptr<const int64_t> take_slot();

 private:
  Descriptor file_;
  int64_t slot_bytes_;
  std::mutex mutex_;
  int64_t end_ = 0;
  std::set<int64_t> free_;
};

}  // namespace covey::net
