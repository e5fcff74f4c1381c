#include "doctor/tree.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "base/descriptor.h"
#include "base/units.h"

namespace covey::doctor {
namespace {

constexpr int kMostLinks = 40;  // as in the kernel
constexpr size_t kLongestText = 16 * kMiB;

}  // namespace

void Tree::note_errno(const Path& path) const {
  if (errno != ENOENT && errno != ENOTDIR) {
    note(path, fmt::format("cannot be read ({})", std::strerror(errno)));
  }
}

std::optional<Path> Tree::follow(const Path& path, int& links_left) const {
  if (path.native() == kNullDevice) return path;
  Path reached = "/";
  for (const Path& name : path.relative_path()) {
    if (name.empty() || name == ".") continue;
    if (name == "..") {
      reached = reached.parent_path();
      continue;
    }
    const Path next = reached / name;
    std::array<char, PATH_MAX> target;
    const ssize_t length = readlink((root_ + next.string()).c_str(), target.data(), target.size());
    if (length < 0 && errno != EINVAL) {
      note_errno(reached);
      return std::nullopt;
    }
    if (length >= 0 && --links_left < 0) return std::nullopt;
    const std::optional<Path> found =
        length < 0 ? next : follow(reached / std::string(target.data(), length), links_left);
    if (!found) return std::nullopt;
    reached = *found;
  }
  return reached;
}

bool Tree::holds_supposed_link(const Path& folder) const {
  return std::ranges::any_of(supposed_,
                             [&](const auto& link) { return Path(link.first).parent_path() == folder; });
}

std::optional<Path> Tree::real(const Path& path) const {
  const auto supposed = supposed_.find(path);
  const Path& followed = supposed != supposed_.end() ? Path(supposed->second) : path;
  const auto [entry, is_new] = known_.try_emplace(followed.string());
  int links_left = kMostLinks;
  if (is_new) entry->second = follow(absolute(followed), links_left);
  if (links_left < 0) note(path, "is a loop of links");
  return !entry->second && holds_supposed_link(path) ? path : entry->second;
}

Path Tree::outside(const Path& path) const {
  int links_left = kMostLinks;
  const std::optional<Path> folder = follow(absolute(path).parent_path(), links_left);
  if (!folder) {
    throw failure(path.parent_path().string() + " is not a folder that can be used",
                  "check its links and permissions");
  }
  return root_ + (*folder / path.filename()).string();
}

std::optional<struct stat> Tree::status(const Path& path) const {
  const std::optional<Path> found = real(path);
  struct stat facts {};
  return found && stat((root_ + found->string()).c_str(), &facts) == 0 ? std::optional(facts) : std::nullopt;
}

bool Tree::is_file(const Path& path) const {
  const std::optional<struct stat> facts = status(path);
  return facts && S_ISREG(facts->st_mode);
}

bool Tree::is_folder(const Path& path) const {
  const std::optional<struct stat> facts = status(path);
  return facts ? S_ISDIR(facts->st_mode) : holds_supposed_link(path);
}

std::string Tree::text(const Path& path) const {
  // Opening a pipe or a device could wait for ever.
  if (!is_file(path)) return "";
  const Descriptor file(
      open((root_ + real(path).value().string()).c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
  if (!file) note_errno(path);
  std::string content;
  std::array<char, 16384> piece;
  for (ssize_t count = 0;
       content.size() < kLongestText && (count = read(file.get(), piece.data(), piece.size())) > 0;) {
    content.append(piece.data(), count);
  }
  return content;
}

MappedFile Tree::map(const Path& path) const {
  const size_t size = is_file(path) ? status(path).value().st_size : 0;
  if (size == 0) return {};
  const Descriptor file(open((root_ + real(path).value().string()).c_str(), O_RDONLY | O_CLOEXEC));
  void* start = file ? mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file.get(), 0) : MAP_FAILED;
  if (start == MAP_FAILED) {
    note_errno(path);
    return {};
  }
  return {{start, [size](void* block) { munmap(block, size); }}, {static_cast<const char*>(start), size}};
}

std::vector<Path> Tree::list(const Path& folder, const std::string& pattern) const {
  std::vector<Path> entries;
  if (!is_folder(folder) || !status(folder)) return entries;
  std::error_code problem;
  for (std::filesystem::directory_iterator entry(root_ + real(folder).value().string(), problem), end;
       entry != end; entry.increment(problem)) {
    const Path name = entry->path().filename();
    if (fnmatch(pattern.c_str(), name.c_str(), FNM_PERIOD) == 0) entries.push_back(folder / name);
  }
  if (problem) note(folder, fmt::format("cannot be read ({})", problem.message()));
  std::ranges::sort(entries);
  return entries;
}

}  // namespace covey::doctor
