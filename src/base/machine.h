// What this process may use of the machine, within any container's limits.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/files.h"

namespace covey {

// `root` is where /proc and /sys are found.
int usable_cores(const Path& root = "/");
int64_t available_memory_bytes(const Path& root = "/");

int64_t total_memory_bytes();
int64_t peak_resident_bytes();
std::string processor_name();

// Throws bad input if `what` would not fit, rather than let the kernel kill the process later.
void require_memory(double bytes, std::string_view what, const std::string& hint);

void advise_huge_pages(void* start, size_t bytes);

// Reserves room for an array that may be large and read at random. With small pages, each such read would
// also miss the processor's table of pages.
template <class T>
void reserve_large(std::vector<T>& items, size_t count) {
  items.reserve(count);
  advise_huge_pages(items.data(), count * sizeof(T));
}

template <class T>
std::vector<T> large_vector(size_t count) {
  std::vector<T> items;
  reserve_large(items, count);
  items.resize(count);
  return items;
}

}  // namespace covey
