// What this process may use of the machine, within any container's limits.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/files.h"

namespace covey {

// `root` is where /proc and /sys are found.
int usable_cores(const Path& root = "/");
int64_t available_memory_bytes(const Path& root = "/");

int64_t peak_resident_bytes();
std::string processor_name();

// Throws bad input if `what` would not fit, rather than let the kernel kill the process later.
void require_memory(double bytes, std::string_view what, const std::string& hint);

}  // namespace covey
