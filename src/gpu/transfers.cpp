#include "gpu/transfers.h"

#include <algorithm>
#include <cstring>

#include "base/units.h"

namespace covey::gpu {
namespace {

constexpr size_t kBufferBytes = kMiB;

}  // namespace

Transfers::Transfers(const Stream& stream) : stream_(stream), download_(make_buffer(kBufferBytes)) {
  for (Buffer& buffer : uploads_) buffer = make_buffer(kBufferBytes);
}

Transfers::Buffer Transfers::make_buffer(size_t bytes) const {
  return {stream_.allocate_pinned(static_cast<int64_t>(bytes)), stream_.make_event(), bytes};
}

void Transfers::upload(void* target, std::span<const std::byte> source) {
  for (size_t done = 0; done < source.size();) {
    if (used_bytes_ == kBufferBytes) {
      stream_.record(uploads_[current_].copied);
      current_ = (current_ + 1) % uploads_.size();
      stream_.wait_for(uploads_[current_].copied);
      used_bytes_ = 0;
    }
    const size_t bytes = std::min(source.size() - done, kBufferBytes - used_bytes_);
    std::byte* pinned = static_cast<std::byte*>(uploads_[current_].pinned.get()) + used_bytes_;
    std::memcpy(pinned, source.data() + done, bytes);
    stream_.copy_to_device(static_cast<std::byte*>(target) + done, pinned, bytes);
    used_bytes_ += bytes;
    done += bytes;
  }
}

std::function<void()> Transfers::start_download(std::span<std::byte> target, const void* source) {
  if (target.size() > started_.bytes) started_ = make_buffer(std::max(target.size(), kBufferBytes));
  return download_through(started_, target, source);
}

void Transfers::download(std::span<std::byte> target, const void* source) {
  for (size_t done = 0; done < target.size(); done += kBufferBytes) {
    download_through(download_, target.subspan(done, std::min(kBufferBytes, target.size() - done)),
                     static_cast<const std::byte*>(source) + done)();
  }
}

std::function<void()> Transfers::download_through(const Buffer& buffer, std::span<std::byte> target,
                                                  const void* source) const {
  stream_.copy_to_host(buffer.pinned.get(), source, target.size());
  stream_.record(buffer.copied);
  return [this, &buffer, target] {
    stream_.wait_for(buffer.copied);
    std::memcpy(target.data(), buffer.pinned.get(), target.size());
  };
}

}  // namespace covey::gpu
