#include "base/machine.h"

#include <sched.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <fstream>
#include <memory>
#include <optional>
#include <vector>

#include "base/error.h"
#include "base/portable.h"
#include "base/text.h"
#include "base/units.h"

namespace covey {
namespace {

// What follows `label` on the first line that starts with it.
std::optional<std::string> text_after(const Path& path, std::string_view label) {
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    if (!line.starts_with(label)) continue;
    return line.substr(std::min(line.find_first_not_of(" \t:", label.size()), line.size()));
  }
  return std::nullopt;
}

std::optional<int64_t> number_after(const Path& path, std::string_view label = "", size_t word = 0) {
  const std::vector<std::string> words = split(text_after(path, label).value_or(""), ' ');
  return word < words.size() ? parse_integer(words[word]) : std::nullopt;
}

// This process's control groups and their ancestors, any of which may set a limit. Version 2 has one tree
// with no controller named; version 1 has one for each controller.
std::vector<Path> control_groups(const Path& root, const std::string& controller) {
  std::vector<Path> groups;
  std::ifstream file(root / "proc/self/cgroup");
  for (std::string line; std::getline(file, line);) {
    const std::vector<std::string> fields = split(line, ':');
    if (fields.size() < 3 ||
        (!fields[1].empty() && std::ranges::count(split(fields[1], ','), controller) == 0)) {
      continue;
    }
    groups.push_back(root / "sys/fs/cgroup" / (fields[1].empty() ? "" : controller));
    for (const Path& part : Path(fields[2]).relative_path()) groups.push_back(groups.back() / part);
  }
  return groups;
}

}  // namespace

int usable_cores(const Path& root) {
  cpu_set_t allowed;
  int64_t cores = sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed)
                                                                      : sysconf(_SC_NPROCESSORS_ONLN);
  const auto limit = [&](std::optional<int64_t> quota, std::optional<int64_t> period) {
    if (quota > 0 && period > 0) cores = std::min(cores, ceil_div(*quota, *period));
  };
  for (const Path& group : control_groups(root, "cpu")) {
    limit(number_after(group / "cpu.max"), number_after(group / "cpu.max", "", 1));
    limit(number_after(group / "cpu.cfs_quota_us"), number_after(group / "cpu.cfs_period_us"));
  }
  return static_cast<int>(std::max<int64_t>(cores, 1));
}

int64_t available_memory_bytes(const Path& root) {
  const std::optional<int64_t> kibibytes = number_after(root / "proc/meminfo", "MemAvailable");
  int64_t available = kibibytes ? *kibibytes * 1024 : sysconf(_SC_AVPHYS_PAGES) * sysconf(_SC_PAGESIZE);
  // A group's page cache is given back under pressure. Shared memory is listed with that cache, but has no
  // disk to go back to, and models pass through it.
  const auto limit = [&](const Path& file, const std::array<const char*, 2>& kinds_held) {
    std::optional<int64_t> left = number_after(file);
    if (!left) return;
    for (const char* kind : kinds_held)
      *left -= number_after(file.parent_path() / "memory.stat", kind).value_or(0);
    available = std::min(available, *left);
  };
  for (const Path& group : control_groups(root, "memory")) {
    limit(group / "memory.max", {"anon ", "shmem "});
    limit(group / "memory.limit_in_bytes", {"total_rss ", "total_shmem "});
  }
  return std::max<int64_t>(available, 0);
}

int64_t total_memory_bytes() {
  return sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
}

int64_t peak_resident_bytes() {
  // Not getrusage, whose figure starts from the parent process's.
  return number_after("/proc/self/status", "VmHWM").value_or(0) * 1024;
}

std::string processor_name() {
  return text_after("/proc/cpuinfo", "model name").value_or("CPU");
}

void advise_huge_pages(void* start, size_t bytes) {
  const size_t page = sysconf(_SC_PAGESIZE);
  // Only advice: a kernel that declines it is merely slower.
  if (bytes >= 2 * kMiB && std::align(page, page, start, bytes) != nullptr) {
    madvise(start, bytes, MADV_HUGEPAGE);
  }
}

void require_memory(double bytes, std::string_view what, const std::string& hint) {
  if (bytes < 16 * kMiB) return;
  const auto available = static_cast<double>(available_memory_bytes());
  if (bytes > available) {
    throw bad_input(fmt::format("{} needs {} of memory, and {} is free", what, format_bytes(bytes),
                                format_bytes(available)),
                    hint);
  }
}

}  // namespace covey
