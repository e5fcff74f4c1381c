#include "base/descriptor.h"

#include <fcntl.h>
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

Descriptor unnamed_file(const std::string& folder, std::string_view action) {
  // Not every file system has O_TMPFILE.
  std::string name = folder + "/.updates-XXXXXX";
  Descriptor file = opened(mkostemp(name.data(), O_CLOEXEC), action);
  unlink(name.c_str());
  return file;
}

Descriptor duplicate(int descriptor) {
  return opened(fcntl(descriptor, F_DUPFD_CLOEXEC, 0), "open a file again");
}

void write_at(int descriptor, int64_t offset, std::span<const std::byte> bytes, std::string_view action) {
  while (!bytes.empty()) {
    const ssize_t count = pwrite(descriptor, bytes.data(), bytes.size(), offset);
    if (count < 0 && errno == EINTR) continue;
    if (count <= 0) throw system_failure(action);
    bytes = bytes.subspan(count);
    offset += count;
  }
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
