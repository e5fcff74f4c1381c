#include "base/process_tree.h"

#include <pwd.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <sstream>

#include "base/files.h"
#include "base/text.h"

namespace covey {

std::optional<int> parent_of(int pid) {
  std::string status;
  std::getline(std::ifstream("/proc/" + std::to_string(pid) + "/stat"), status, '\0');
  // The program's name comes first, in brackets, and may hold anything.
  std::istringstream fields(status.substr(status.rfind(')') + 1));
  char state = 0;
  int parent = 0;
  return fields >> state >> parent ? std::optional(parent) : std::nullopt;
}

std::vector<int> children_of(int pid) {
  std::vector<int> children;
  std::error_code gone;
  for (std::filesystem::directory_iterator entry("/proc", gone), end; entry != end; entry.increment(gone)) {
    const auto other = static_cast<int>(parse_integer(entry->path().filename().string()).value_or(0));
    if (other > 0 && parent_of(other) == pid) children.push_back(other);
  }
  return children;
}

bool descends_from(int pid, std::span<const int> roots) {
  // Bounded, since numbers that are reused during the walk could make a loop.
  for (int generation = 0; generation < 256 && pid > 0; ++generation) {
    if (std::ranges::count(roots, pid) > 0) return true;
    pid = parent_of(pid).value_or(0);
  }
  return false;
}

int64_t resident_bytes_of(int pid) {
  int64_t pages = 0;
  int64_t resident = 0;
  std::ifstream("/proc/" + std::to_string(pid) + "/statm") >> pages >> resident;
  return resident * sysconf(_SC_PAGESIZE);
}

std::string user_name() {
  const passwd* entry = getpwuid(getuid());
  return entry != nullptr ? entry->pw_name : std::to_string(getuid());
}

std::string pid_namespace() {
  std::error_code unknown;
  return std::filesystem::read_symlink("/proc/self/ns/pid", unknown);
}

}  // namespace covey
