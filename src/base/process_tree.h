// What /proc says of other processes.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace covey {

// Empty if there is no such process.
std::optional<int> parent_of(int pid);

std::vector<int> children_of(int pid);

// Whether the process is one of `roots`, or was started by one at any remove.
bool descends_from(int pid, std::span<const int> roots);

int64_t resident_bytes_of(int pid);

// This process's user, or else its number.
std::string user_name();

// Process numbers mean the same to two processes only if this does.
std::string pid_namespace();

}  // namespace covey
