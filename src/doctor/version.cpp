#include "doctor/version.h"

#include <algorithm>

#include "base/text.h"

namespace covey::doctor {

Version::Version(std::initializer_list<int> numbers) : parts(numbers) {
  for (const int number : numbers) text += (text.empty() ? "" : ".") + std::to_string(number);
}

Version Version::at_start(std::string_view text) {
  constexpr size_t kLongest = 40;
  text = text.substr(0, kLongest);
  Version version;
  for (const std::string& digits : split(text.substr(0, text.find_first_not_of("0123456789.")), '.')) {
    if (digits.empty() || digits.size() > 6) break;
    version.parts.push_back(std::stoi(digits));
    version.text += (version.text.empty() ? "" : ".") + digits;
  }
  return version;
}

Version Version::after(std::string_view text, std::string_view marker) {
  const size_t place = text.find(marker);
  if (place == std::string_view::npos) return {};
  const size_t digit = text.find_first_of("0123456789\n", place + marker.size());
  return digit == std::string_view::npos ? Version() : at_start(text.substr(digit));
}

bool are_other_releases(const Version& one, const Version& other) {
  const auto shared = std::min<std::ptrdiff_t>({std::ssize(one.parts), std::ssize(other.parts), 3});
  return !std::equal(one.parts.begin(), one.parts.begin() + shared, other.parts.begin());
}

}  // namespace covey::doctor
