#include "doctor/system_libraries.h"

#include <algorithm>
#include <cstring>

#include "base/error.h"
#include "base/text.h"

namespace covey::doctor {
namespace {

constexpr const char* kCacheFile = "/etc/ld.so.cache";
constexpr int kDeepestInclude = 8;

struct CacheHeader {
  char magic[20];
  uint32_t entries;
  uint32_t unused[6];
};

// The name and the path are offsets from the header.
struct CacheEntry {
  uint32_t kind;
  uint32_t name;
  uint32_t path;
  uint32_t unused;
  uint64_t needed_features;
};

}  // namespace

SystemLibraries::SystemLibraries(const Tree& tree) : tree_(tree) {
  read_configuration("/etc/ld.so.conf", 0);
  // An image may have kept only the folder.
  if (!tree.exists("/etc/ld.so.conf")) {
    for (const Path& file : tree.list("/etc/ld.so.conf.d", "*.conf")) read_configuration(file, 1);
  }
  if (tree.exists(kCacheFile)) read_cache(tree.text(kCacheFile));
}

void SystemLibraries::read_cache(const std::string& bytes) {
  // It may follow a table in an older format.
  const std::string_view cache =
      std::string_view(bytes).substr(std::min(bytes.find("glibc-ld.so.cache1.1"), bytes.size()));
  CacheHeader header{};
  if (cache.size() >= sizeof header) std::memcpy(&header, cache.data(), sizeof header);
  if (cache.size() < sizeof header + size_t{header.entries} * sizeof(CacheEntry)) {
    return tree_.note(kCacheFile, "is damaged, so its configuration is used in its place");
  }
  const auto text_at = [&](size_t offset) {
    const std::string_view rest = cache.substr(std::min(offset, cache.size()), PATH_MAX);
    return std::string(rest.substr(0, rest.find('\0')));
  };
  for (size_t index = 0; index < header.entries; ++index) {
    CacheEntry entry{};
    std::memcpy(&entry, cache.data() + sizeof header + index * sizeof entry, sizeof entry);
    if (entry.needed_features == 0) cache_.emplace(text_at(entry.name), text_at(entry.path));
  }
}

void SystemLibraries::read_configuration(const Path& file, int depth) {
  const Path real = tree_.real(file).value_or("");
  if (depth > kDeepestInclude || std::ranges::count(configurations_read_, real) > 0) return;
  configurations_read_.push_back(real);
  for (const std::string& whole : split(tree_.text(file), '\n')) {
    const std::string line = trimmed(whole.substr(0, whole.find('#')));
    if (line.starts_with('/')) configured_.emplace_back(line);
    if (!line.starts_with("include")) continue;
    const Path pattern = file.parent_path() / trimmed(line.substr(std::strlen("include")));
    for (const Path& included : tree_.list(pattern.parent_path(), pattern.filename())) {
      read_configuration(included, depth + 1);
    }
  }
}

const ElfFile* SystemLibraries::elf(const Path& path) const {
  const auto [entry, is_new] = files_.try_emplace(tree_.real(path).value_or(path));
  try {
    if (is_new) entry->second = std::make_unique<ElfFile>(tree_.map(path));
  } catch (const Error& error) {
    tree_.note(path, fmt::format("is damaged: {}", error.what()));
  }
  return entry->second.get();
}

std::vector<Path> SystemLibraries::cached(const std::string& name) const {
  std::vector<Path> paths;
  for (auto [entry, end] = cache_.equal_range(name); entry != end; ++entry) paths.push_back(entry->second);
  if (!cache_.empty()) return paths;
  for (const Path& folder : configured_) {
    // ldconfig lists a file under its SONAME, and a link under its own name too.
    const bool is_plain =
        tree_.is_file(folder / name) && tree_.real(folder / name).value().filename() == name;
    const ElfFile* file = is_plain ? elf(folder / name) : nullptr;
    if (file == nullptr || file->soname.empty() || file->soname == name) paths.push_back(folder / name);
  }
  return paths;
}

const std::vector<Path>& SystemLibraries::default_folders() {
  // Debian's and Red Hat's together. A file for another processor is passed over anyway.
  static const std::vector<Path> folders{"/lib/x86_64-linux-gnu",
                                         "/usr/lib/x86_64-linux-gnu",
                                         "/lib/aarch64-linux-gnu",
                                         "/usr/lib/aarch64-linux-gnu",
                                         "/lib64",
                                         "/usr/lib64",
                                         "/lib",
                                         "/usr/lib"};
  return folders;
}

}  // namespace covey::doctor
