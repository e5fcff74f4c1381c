#include "base/descriptor.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

namespace covey {

Descriptor::~Descriptor() {
  if (number_ >= 0) close(number_);
}

Error system_failure(std::string_view action) {
  const int code = errno;
  return failure(fmt::format("cannot {}: {}", action, std::generic_category().message(code)),
                 code == EMFILE ? "raise the limit on open files (ulimit -n), or lower --parallel"
                                : "check the machine's free memory, disk space and limits");
}

Descriptor opened(int result, std::string_view action) {
  if (result < 0) throw system_failure(action);
  return Descriptor(result);
}

Descriptor memory_file(const char* label) {
  return opened(memfd_create(label, MFD_CLOEXEC), "make a file in memory");
}

bool read_at(int descriptor, int64_t offset, std::span<std::byte> target) {
  while (!target.empty()) {
    const ssize_t count = pread(descriptor, target.data(), target.size(), offset);
    if (count < 0 && errno == EINTR) continue;
    if (count <= 0) return false;
    target = target.subspan(count);
    offset += count;
  }
  return true;
}

}  // namespace covey
