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

// For each spelling, the commonest of those that differ from it only in spaces, the encoding of accents, a
// last period, or an ordinary use of capitals. Warns of what it merges, naming `origin`.
std::map<std::string, std::string> usual_spellings(const Spellings& spellings, const std::string& origin);

// One spelling of each name, in order. Where letter case may or may not matter, as in the genotypes AA and
// Aa, it throws bad input that asks for a list under `key`. The letters of an alphabet keep their case.
std::vector<std::string> distinct_names(const Spellings& spellings, const std::string& origin,
                                        const char* key);

// Finds names in a list, as they are written or else in another spelling.
class NameIndex {
 public:
  explicit NameIndex(const std::vector<std::string>& names);

  std::optional<int32_t> find(const std::string& name) const;

 private:
  bool in_alphabet_ = false;
  std::map<std::string, int32_t> exact_;
  std::map<std::string, std::optional<int32_t>> loose_;  // empty where several names share the key
};

}  // namespace covey
