#include "workers/outcomes.h"

#include <fcntl.h>
#include <sys/sendfile.h>
#include <unistd.h>

#include "base/units.h"

namespace covey::workers {

Descriptor Outcomes::reply_file() {
  if (spare_files_.empty()) return memory_file("covey-reply");
  Descriptor file = std::move(spare_files_.back());
  spare_files_.pop_back();
  return file;
}

void Outcomes::release_large_files() {
  std::erase_if(spare_files_,
                [](const Descriptor& file) { return lseek(file.get(), 0, SEEK_END) > 256 * kMiB; });
}

void Outcomes::deliver(const std::function<void(Outcome&)>& take) {
  for (; waiting_.contains(next_); ++next_) {
    Outcome outcome = std::move(waiting_.extract(next_).mapped());
    take(outcome);
    if (outcome.reply && outcome.reply_file) spare_files_.push_back(std::move(outcome.reply_file));
  }
  // The disk's file keeps its size, so that its pages are written over.
  if (waiting_.empty()) disk_bytes_ = 0;
  bool one_is_in_memory = false;
  for (auto& [place, outcome] : waiting_) {
    if (!outcome.reply) outcome.reply_file = {};
    if (outcome.reply_file && std::exchange(one_is_in_memory, true)) move_to_disk(outcome);
  }
}

void Outcomes::move_to_disk(Outcome& outcome) {
  const std::string action = "keep an early update in " + folder_.string();
  if (!disk_) disk_ = unnamed_file(folder_, action);
  StoredTensors& stored = outcome.reply.value().stored;
  lseek(disk_.get(), disk_bytes_, SEEK_SET);
  for (TensorInfo& tensor : stored.tensors) {
    off_t source = std::exchange(tensor.offset, disk_bytes_);
    const off_t end = source + element_count(tensor.shape, tensor.type.bytes);
    disk_bytes_ += end - source;
    while (source < end) {
      if (sendfile(disk_.get(), stored.descriptor, &source, end - source) <= 0) throw system_failure(action);
    }
  }
  stored.descriptor = disk_.get();
  spare_files_.push_back(std::move(outcome.reply_file));
}

}  // namespace covey::workers
