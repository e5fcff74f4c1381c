// Unpacks xz and lzma files that may be larger than memory.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string_view>

#include "base/files.h"

namespace covey {

bool is_xz_or_lzma(std::string_view start);

// A private mapping of a temporary file. The file has no name, so nothing is left however the process ends.
struct Unpacked {
  std::shared_ptr<void> memory;
  int64_t size = 0;
};

// `size_from` is given the first unpacked bytes, and returns the size that they claim for the whole, or
// throws. Throws bad input if that size is implausible, does not fit on the disk, or is not the true one.
Unpacked unpack(const Path& path, const std::function<int64_t(std::string_view start)>& size_from);

}  // namespace covey
