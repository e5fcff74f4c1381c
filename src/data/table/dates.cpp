#include "data/table/dates.h"

#include <cstring>
#include <ctime>
#include <string>

namespace covey {
namespace {

constexpr double kStartOf2000 = 946'684'800;
constexpr double kSecondsInYear = 365.2425 * 86'400;

bool read_time_of_day(const char* text, std::tm& time) {
  if (*text == '\0') return true;
  for (const char* format : {"T%H:%M:%S", "T%H:%M", " %I:%M:%S %p", " %I:%M %p", " %H:%M:%S", " %H:%M"}) {
    const char* rest = strptime(text, format, &time);
    if (rest == nullptr) continue;
    if (*rest == '.') rest += 1 + std::strspn(rest + 1, "0123456789");
    if (*rest != '\0') rest = strptime(rest, "%z", &time);
    if (rest != nullptr && *rest == '\0') return true;
  }
  return false;
}

// Whether the text has one of the formats. `years` stays empty if it names no day for certain.
bool read_date(const std::string& text, std::initializer_list<const char*> formats,
               std::optional<double>& years) {
  bool fits = false;
  for (const char* format : formats) {
    std::tm time{};
    const char* rest = strptime(text.c_str(), format, &time);
    if (rest == nullptr || !read_time_of_day(rest, time)) continue;
    fits = true;
    const std::tm stated = time;
    const auto seconds = static_cast<double>(timegm(&time) - stated.tm_gmtoff);
    if (stated.tm_year + 1900 < 1000 || time.tm_mday != stated.tm_mday) continue;
    years = (seconds - kStartOf2000) / kSecondsInYear;
    break;
  }
  return fits;
}

}  // namespace

std::optional<Date> date_in(std::string_view cell) {
  if (cell.size() < 6 || cell.size() > 40) return std::nullopt;
  const std::string text(cell);
  Date date;
  const bool is_plain = read_date(
      text, {"%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d.%m.%Y", "%d %b %Y", "%d-%b-%Y", "%b %d, %Y", "%b %d %Y"},
      date.day_first);
  date.month_first = date.day_first;
  if (date.day_first) return date;
  const bool by_day = read_date(text, {"%d/%m/%Y", "%d-%m-%Y"}, date.day_first);
  const bool by_month = read_date(text, {"%m/%d/%Y", "%m-%d-%Y"}, date.month_first);
  return is_plain || by_day || by_month ? std::optional(date) : std::nullopt;
}

}  // namespace covey
