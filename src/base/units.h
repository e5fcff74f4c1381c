// Quantities as people read them.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace covey {

constexpr int64_t kMiB = int64_t{1} << 20;

std::string format_bytes(double bytes);       // "6.3 MiB"
std::string format_duration(double seconds);  // "4.2s", "3m05s", "1h02m"

// "1 client", "60,000 examples". The noun must form its plural with an s.
std::string format_count(int64_t count, std::string_view noun);

}  // namespace covey
