// Moves bytes between ordinary memory and a GPU, through pinned buffers. From pageable memory the driver
// may wait for all the queued work, or may read the source after its call has returned.
#pragma once

#include <array>

#include "gpu/stream.h"

namespace covey::gpu {

class Transfers {
 public:
  explicit Transfers(const Stream& stream);

  // The source may be reused at once. It waits only when every buffer is still in use.
  void upload(void* target, std::span<const std::byte> source);

  // Returns what waits for the copy and fills the target. That must be called before the next start.
  std::function<void()> start_download(std::span<std::byte> target, const void* source);
  void download(std::span<std::byte> target, const void* source);

 private:
  struct Buffer {
    Owned pinned;
    Owned copied;  // an event, after its last copy
    size_t bytes = 0;
  };

  Buffer make_buffer(size_t bytes) const;
  std::function<void()> download_through(const Buffer& buffer, std::span<std::byte> target,
                                         const void* source) const;

  const Stream& stream_;
  std::array<Buffer, 3> uploads_;  // filled in turn
  size_t current_ = 0;
  size_t used_bytes_ = 0;
  Buffer download_;
  Buffer started_;  // apart, so that other downloads can pass one that is in flight
};

}  // namespace covey::gpu
