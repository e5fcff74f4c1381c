#include "base/units.h"

#include <fmt/core.h>

#include <array>
#include <cmath>
#include <map>

#include "base/text.h"

namespace covey {
namespace {

// Takes a number and the letters after it from the start of the text.
std::pair<std::optional<double>, std::string> take_quantity(std::string_view& text) {
  const auto take = [&](size_t count) {
    const std::string_view taken = text.substr(0, count);
    text.remove_prefix(std::min(text.find_first_not_of(' ', taken.size()), text.size()));
    return taken;
  };
  const std::optional<double> number = parse_number(take(text.find_first_not_of("0123456789.")));
  return {number, lower_case(take(text.find_first_of("0123456789. ")))};
}

}  // namespace

std::string format_bytes(double bytes) {
  constexpr std::array kUnits{"bytes", "KiB", "MiB", "GiB", "TiB", "PiB"};
  size_t unit = 0;
  while (bytes >= 1024 && unit + 1 < kUnits.size()) {
    bytes /= 1024;
    ++unit;
  }
  return fmt::format("{:.{}f} {}", bytes, unit == 0 ? 0 : 1, kUnits.at(unit));
}

std::string format_duration(double seconds) {
  if (seconds < 59.95) return fmt::format("{:.1f}s", seconds);
  const int64_t whole = std::llround(seconds);
  if (whole < 3600) return fmt::format("{}m{:02}s", whole / 60, whole % 60);
  return fmt::format("{}h{:02}m", whole / 3600, whole / 60 % 60);
}

std::string format_count(int64_t count, std::string_view noun) {
  std::string digits = std::to_string(count);
  for (auto place = std::ssize(digits) - 3; place > 0; place -= 3) digits.insert(place, ",");
  return fmt::format("{} {}{}", digits, noun, count == 1 ? "" : "s");
}

std::optional<int64_t> parse_bytes(std::string_view text) {
  const auto [number, unit] = take_quantity(text);
  const size_t power = std::string_view("bkmgt").find(unit.empty() ? ' ' : unit[0]);
  const std::string rest = unit.empty() ? "" : unit.substr(1);
  const bool is_known = power != std::string_view::npos &&
                        (rest.empty() || (power > 0 && (rest == "b" || rest == "i" || rest == "ib")));
  if (!number || !text.empty() || !is_known) return std::nullopt;
  const double bytes = *number * std::pow(rest == "b" ? 1000 : 1024, power);
  return bytes >= 1 && bytes < 0x1p50 ? std::optional(static_cast<int64_t>(bytes)) : std::nullopt;
}

std::optional<double> parse_duration(std::string_view text) {
  const std::map<std::string, double> units{{"ms", 1e-3}, {"", 1},     {"s", 1},    {"m", 60},
                                            {"min", 60},  {"h", 3600}, {"d", 86400}};
  std::optional<double> seconds;
  while (!text.empty()) {
    const auto [number, unit] = take_quantity(text);
    if (!number || !units.contains(unit) || (unit.empty() && (seconds || !text.empty()))) return std::nullopt;
    seconds = seconds.value_or(0) + *number * units.at(unit);
  }
  return seconds;
}

}  // namespace covey
