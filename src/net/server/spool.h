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

  int64_t slot_bytes() const { return slot_bytes_; }

  struct Slot {
    int descriptor = -1;
    int64_t offset = 0;
  };

  // It is free again when the last copy of the pointer goes.
  std::shared_ptr<const Slot> take_slot();

 private:
  Descriptor file_;
  Descriptor
      in_memory_;  // one slot, if there is room, so that a lone large update does not wait for the disk
  int64_t slot_bytes_;
  std::mutex mutex_;
  int64_t end_ = 0;
  std::set<int64_t> free_;
};

}  // namespace covey::net
