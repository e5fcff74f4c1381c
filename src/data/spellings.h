// Names of classes, categories or clients that are one name, typed in several ways.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace covey {

// How often each spelling occurs.
using Spellings = std::map<std::string, int64_t>;

// For each spelling, the commonest of those that differ from it only in letter case, spaces, the encoding of
// accents or a last period. The letters of an alphabet, as in handwriting, keep their case.
std::map<std::string, std::string> usual_spellings(const Spellings& spellings);

// Finds names in a list, as they are written or else in another spelling.
class NameIndex {
 public:
  explicit NameIndex(const std::vector<std::string>& names);

  std::optional<int32_t> find(const std::string& name) const;

 private:
  std::map<std::string, int32_t> exact_;
  std::map<std::string, std::optional<int32_t>> loose_;  // empty where several names share the key
};

}  // namespace covey
