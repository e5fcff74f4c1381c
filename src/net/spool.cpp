#include "net/spool.h"

#include "base/portable.h"

namespace covey::net {

Spool::Spool(const Path& folder, int64_t slot_bytes)
    : file_(unnamed_file(folder, "keep updates in " + folder.string())),
      slot_bytes_(round_up(slot_bytes + 1, 4096)) {}

std::shared_ptr<const int64_t> Spool::take_slot() {
  const std::lock_guard lock(mutex_);
  // The lowest first, so that the same pages are written over.
  const int64_t offset =
      free_.empty() ? std::exchange(end_, end_ + slot_bytes_) : free_.extract(free_.begin()).value();
  return {new int64_t(offset), [self = shared_from_this()](const int64_t* slot) {
            const std::lock_guard held(self->mutex_);
            self->free_.insert(*slot);
            delete slot;
          }};
}

}  // namespace covey::net
