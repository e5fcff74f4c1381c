// Dotted version numbers.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace covey::doctor {

// An unknown version is empty, and less than any other.
struct Version {
  std::vector<int> parts;
  std::string text;  // as it was written, with any leading zeros

  Version() = default;
  Version(std::initializer_list<int> numbers);

  // The digits and dots that the text starts with.
  static Version at_start(std::string_view text);

  // The first on the line, after the first `marker`.
  static Version after(std::string_view text, std::string_view marker);

  int part(size_t index) const { return index < parts.size() ? parts[index] : 0; }
  Version minor_release() const { return {part(0), part(1)}; }

  explicit operator bool() const { return !parts.empty(); }
  bool operator==(const Version& other) const { return parts == other.parts; }
  auto operator<=>(const Version& other) const { return parts <=> other.parts; }
};

// Whether they differ in any of the first three numbers that both have.
bool are_other_releases(const Version& one, const Version& other);

}  // namespace covey::doctor
