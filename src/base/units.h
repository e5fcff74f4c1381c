// Quantities as people read them.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace covey {

constexpr int64_t kMiB = int64_t{1} << 20;

std::string format_bytes(double bytes);       // "6.3 MiB"
std::string format_duration(double seconds);  // "4.2s", "3m05s", "1h02m"

// "1 client", "60,000 examples". The noun must form its plural with an s.
std::string format_count(int64_t count, std::string_view noun);

// "20GiB", "1.5 GB" or "512M". The unit is required, and one with no B is binary.
std::optional<int64_t> parse_bytes(std::string_view text);

// In seconds: "30s", "1h30m", "500ms", or a bare number.
std::optional<double> parse_duration(std::string_view text);

}  // namespace covey
