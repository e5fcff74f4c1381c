#include "workers/folder_copy.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstring>
#include <ctime>

#include "base/descriptor.h"
#include "base/units.h"

namespace covey::workers {
namespace {

using FileType = std::filesystem::file_type;

// A smaller file is cheap to read, which also shows writes through a mapping.
constexpr int64_t kLeastTrustedBytes = 16 * kMiB;

// Some file systems keep times only to this.
constexpr int64_t kStampSeconds = 2;

bool have_same_bytes(const Path& one, const Path& other, int64_t bytes) {
  const Descriptor first(open(one.c_str(), O_RDONLY | O_CLOEXEC | O_NOFOLLOW));
  const Descriptor second(open(other.c_str(), O_RDONLY | O_CLOEXEC | O_NOFOLLOW));
  std::vector<std::byte> left;
  std::vector<std::byte> right;
  for (int64_t offset = 0; offset < bytes; offset += kMiB) {
    left.resize(std::min<int64_t>(kMiB, bytes - offset));
    right.resize(left.size());
    if (!read_at(first.get(), offset, left) || !read_at(second.get(), offset, right) ||
        std::memcmp(left.data(), right.data(), left.size()) != 0) {
      return false;
    }
  }
  return true;
}

}  // namespace

Listing list_folder(const Path& folder) {
  Listing listing;
  for (const auto& item : std::filesystem::recursive_directory_iterator(folder)) {
    struct stat facts {};
    if (lstat(item.path().c_str(), &facts) != 0) continue;
    const FileType type = S_ISREG(facts.st_mode)   ? FileType::regular
                          : S_ISDIR(facts.st_mode) ? FileType::directory
                          : S_ISLNK(facts.st_mode) ? FileType::symlink
                                                   : FileType::none;
    if (type == FileType::none) continue;
    listing[item.path().lexically_relative(folder)] = {
        type,
        type == FileType::regular ? facts.st_size : 0,
        {static_cast<int64_t>(facts.st_ino), facts.st_ctim.tv_sec, facts.st_ctim.tv_nsec}};
  }
  return listing;
}

Listing settled_files(Listing listing) {
  const int64_t now = std::time(nullptr);
  std::erase_if(listing, [&](const auto& item) {
    return item.second.bytes < kLeastTrustedBytes || item.second.stamp[1] + kStampSeconds >= now;
  });
  return listing;
}

Listing entries_in_common(const Path& folder, const Listing& listing, const Path& copy,
                          const Listing& known_copied) {
  Listing common;
  for (const auto& [path, copied] : list_folder(copy)) {
    const auto found = listing.find(path);
    if (found == listing.end()) continue;
    const FolderEntry& own = found->second;
    if (own.type != copied.type || own.bytes != copied.bytes) continue;
    const bool is_same =
        own.type == FileType::symlink
            ? std::filesystem::read_symlink(folder / path) == std::filesystem::read_symlink(copy / path)
            : (known_copied.contains(path) && known_copied.at(path) == own) ||
                  have_same_bytes(folder / path, copy / path, own.bytes);
    if (is_same) common.insert(*found);
  }
  return common;
}

void copy_entry(const Path& source, const Path& target, FileType type) try {
  if (type == FileType::directory) return static_cast<void>(std::filesystem::create_directory(target));
  if (type == FileType::symlink) return std::filesystem::copy_symlink(source, target);
  std::filesystem::copy_file(source, target);
  std::filesystem::last_write_time(target, std::filesystem::last_write_time(source));
  const Descriptor file(open(target.c_str(), O_RDONLY | O_CLOEXEC));
  if (file && fdatasync(file.get()) != 0) throw system_failure("write " + target.string());
} catch (const std::filesystem::filesystem_error&) {
  if (std::filesystem::exists(std::filesystem::symlink_status(source))) throw;
}

}  // namespace covey::workers
