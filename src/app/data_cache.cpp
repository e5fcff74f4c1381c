#include "app/data_cache.h"

#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/checksum.h"

namespace covey {
namespace {

constexpr auto kKeptUnused = std::chrono::days(30);
constexpr const char* kEntryLock = "lock";

// Copying a file with its time keeps the first of the two times, and never the second.
nlohmann::json stamp_of(const std::string& path) {
  struct stat facts {};
  if (stat(path.c_str(), &facts) != 0) return nullptr;
  return {facts.st_size, facts.st_mtim.tv_sec, facts.st_mtim.tv_nsec, facts.st_ctim.tv_sec,
          facts.st_ctim.tv_nsec};
}

}  // namespace

Path cache_entry(const std::string& kind, const std::string& source) {
  const Path cache = cache_folder();
  Path nearest = cache;
  for (std::error_code unreachable;
       nearest.has_relative_path() && !std::filesystem::exists(nearest, unreachable);)
    nearest = nearest.parent_path();
  return !std::filesystem::is_directory(nearest) || access(nearest.c_str(), W_OK) != 0
             ? Path()
             : cache / "data" / fmt::format("{}-{:016x}", kind, checksum_of(source));
}

std::unique_ptr<File> hold_cache_entry(const Path& entry) {
  namespace fs = std::filesystem;
  make_private_folders(entry);
  auto lock = std::make_unique<File>(entry / kEntryLock, File::Mode::Append);
  lock->lock();
  const auto now = fs::file_time_type::clock::now();
  fs::last_write_time(entry / kEntryLock, now);
  for (const fs::directory_entry& other : fs::directory_iterator(entry.parent_path())) {
    std::error_code unreachable;
    const auto used = fs::last_write_time(other.path() / kEntryLock, unreachable);
    if (!unreachable && used < now - kKeptUnused) fs::remove_all(other.path(), unreachable);
  }
  return lock;
}

nlohmann::json stamps_of(const std::vector<std::string>& paths) {
  nlohmann::json stamps = nlohmann::json::object();
  for (const std::string& path : paths) stamps[path] = stamp_of(path);
  return stamps;
}

bool are_current(const nlohmann::json& stamps) {
  return stamps.is_object() &&
         std::ranges::all_of(stamps.get_ref<const nlohmann::json::object_t&>(),
                             [](const auto& entry) { return stamp_of(entry.first) == entry.second; });
}

}  // namespace covey
