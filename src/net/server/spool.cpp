#include "net/server/spool.h"

#include "base/machine.h"
#include "base/portable.h"

namespace covey::net {
namespace {

constexpr int64_t kSlotInMemory = -1;

}  // namespace

Spool::Spool(const Path& folder, int64_t slot_bytes)
    : file_(unnamed_file(folder, "keep updates in " + folder.string())),
      slot_bytes_(round_up(slot_bytes + 1, 4096)) {
  // The model, the sum and a checkpoint's copy come first.
  if (slot_bytes_ > available_memory_bytes() / 6) return;
  in_memory_ = memory_file("covey-update");
  free_.insert(kSlotInMemory);
}

std::shared_ptr<const Spool::Slot> Spool::take_slot() {
  const std::lock_guard lock(mutex_);
  // The lowest first, so that the same pages are written over.
  const int64_t offset =
      free_.empty() ? std::exchange(end_, end_ + slot_bytes_) : free_.extract(free_.begin()).value();
  return {offset == kSlotInMemory ? new Slot{in_memory_.get(), 0} : new Slot{file_.get(), offset},
          [self = shared_from_this(), offset](const Slot* slot) {
            const std::lock_guard held(self->mutex_);
            self->free_.insert(offset);
            delete slot;
          }};
}

}  // namespace covey::net
