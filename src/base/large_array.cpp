#include "base/large_array.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstring>
#include <new>

#include "base/checksum.h"
#include "base/descriptor.h"
#include "base/machine.h"
#include "base/units.h"

namespace covey {
namespace {

thread_local const DiskBacking* backing_in_force = nullptr;

}  // namespace

DiskBacking::DiskBacking(Path folder, int64_t most_in_memory, std::function<void()> before_first)
    : folder_(std::move(folder)),
      most_in_memory_(most_in_memory),
      before_first_(std::move(before_first)),
      outer_(std::exchange(backing_in_force, this)) {}

DiskBacking::~DiskBacking() {
  backing_in_force = outer_;
}

const Path* DiskBacking::folder_for(double bytes) {
  const DiskBacking* backing = backing_in_force;
  if (backing == nullptr || backing->folder_.empty() ||
      bytes <= static_cast<double>(backing->most_in_memory_))
    return nullptr;
  if (backing->before_first_) std::exchange(backing->before_first_, {})();
  return &backing->folder_;
}

void require_room(double bytes, std::string_view what, const std::string& hint) {
  const Path* folder = DiskBacking::folder_for(bytes);
  if (folder == nullptr) return require_memory(bytes, what, hint);
  const auto free = static_cast<double>(std::filesystem::space(*folder).available);
  if (bytes <= free) return;
  throw bad_input(fmt::format("{} needs {} of memory or of disk, and {} has {} free", what,
                              format_bytes(bytes), folder->string(), format_bytes(free)),
                  "set XDG_CACHE_HOME to a folder on a larger disk; or " + hint);
}

Storage::Storage(size_t bytes) : size_(bytes) {
  const Path* folder = DiskBacking::folder_for(static_cast<double>(bytes));
  if (folder == nullptr) {
    start_ = static_cast<std::byte*>(operator new(bytes));
    advise_huge_pages(start_, bytes);
    return;
  }
  std::string name = *folder / fmt::format("XXXXXX{}", kPartialSuffix);
  const Descriptor file =
      opened(mkostemps(name.data(), static_cast<int>(std::strlen(kPartialSuffix)), O_CLOEXEC),
             "make a file in " + folder->string());
  Storage made;
  made.size_ = std::exchange(size_, 0);
  made.file_ = name;
  made.is_temporary_ = true;
  // A mapped file that finds the disk full ends the process.
  if (const int problem = posix_fallocate(file.get(), 0, static_cast<off_t>(bytes)); problem != 0) {
    throw bad_input(fmt::format("cannot put {} of data in {}: {}", format_bytes(static_cast<double>(bytes)),
                                folder->string(), std::strerror(problem)),
                    "set XDG_CACHE_HOME to a folder on a larger disk");
  }
  made.map(file.get(), MAP_SHARED);
  swap(made);
}

Storage::~Storage() {
  if (file_.empty()) {
    operator delete(start_);
    return;
  }
  if (is_temporary_) unlink(file_.c_str());
  if (start_ != nullptr) munmap(start_, size_);
}

Storage Storage::mapping_of(const Path& file) {
  Storage storage;
  if (const int64_t bytes = require_readable(file); bytes > 0) {
    storage.size_ = bytes;
    storage.file_ = file;
    storage.map(opened(open(file.c_str(), O_RDONLY | O_CLOEXEC), "open " + file.string()).get(),
                MAP_PRIVATE | MAP_NORESERVE);
  }
  return storage;
}

void Storage::map(int descriptor, int flags) {
  void* start = mmap(nullptr, size_, PROT_READ | PROT_WRITE, flags, descriptor, 0);
  if (start == MAP_FAILED) throw system_failure("map " + file_.string());
  start_ = static_cast<std::byte*>(start);
}

void Storage::swap(Storage& other) noexcept {
  std::swap(start_, other.start_);
  std::swap(size_, other.size_);
  file_.swap(other.file_);
  std::swap(is_temporary_, other.is_temporary_);
}

void Storage::keep_as(const Path& file, size_t bytes) {
  // Another process may be writing the same file.
  const Path partial =
      is_temporary_ ? file_ : Path(fmt::format("{}.{}{}", file.string(), getpid(), kPartialSuffix));
  const File own(partial, File::Mode::Append, 0600);
  is_temporary_ ? own.truncate(static_cast<int64_t>(bytes))
                : own.write({reinterpret_cast<const char*>(start_), bytes});
  own.sync();
  std::filesystem::rename(partial, file);
  if (std::exchange(is_temporary_, false)) file_ = file;
}

void Storage::read_ahead(size_t first, size_t bytes) const {
  static const auto page = static_cast<size_t>(sysconf(_SC_PAGESIZE));
  if (!file_.empty()) madvise(start_ + first / page * page, bytes + first % page, MADV_WILLNEED);
}

uint64_t checksum_of_kept(std::span<const std::byte> bytes, const Path& file, uint64_t seed) {
  const Path note = fmt::format("{}.{:016x}", file.string(), seed);
  uint64_t sum = 0;
  const Descriptor noted(open(note.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600));
  if (read_at(noted.get(), 0, std::as_writable_bytes(std::span(&sum, 1))) && sum != 0) return sum;
  sum = checksum(bytes, seed);
  if (noted) write_at(noted.get(), 0, std::as_bytes(std::span(&sum, 1)), "write " + note.string());
  return sum;
}

}  // namespace covey
