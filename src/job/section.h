// Typed, checked reading of one map in a job file.
#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <vector>

#include "base/error.h"
#include "job/document.h"

namespace covey {

using Words = std::vector<std::string>;

struct Range {
  double low = -std::numeric_limits<float>::max();
  double high = std::numeric_limits<float>::max();
  bool low_excluded = false;
  bool high_excluded = false;
};

constexpr Range kPositive{.low = 0, .low_excluded = true};
constexpr Range kNotNegative{.low = 0};
constexpr Range kBelowOne{.low = 0, .high = 1, .high_excluded = true};
constexpr int64_t kLargestCount = INT32_MAX;

// Every value read, or default used, is also written to `resolved`, so that the list of keys exists once.
// A getter without a fallback makes its key required.
class Section {
 public:
  // Refuses any key outside `keys`. The documents must outlive the section.
  Section(const Document& map, Document& resolved, const Words& keys, std::string prefix = "");

  Section section(const std::string& key, const Words& keys) const;

  // Null if the key is absent or has no value.
  const Document* find(const std::string& key) const;
  bool has(const std::string& key) const { return find(key) != nullptr; }
  bool has(const std::string& key, Document::Kind kind) const { return has(key) && find(key)->kind == kind; }

  std::string text(const std::string& key, const std::optional<std::string>& fallback = {}) const;
  std::string choice(const std::string& key, const Words& values,
                     const std::optional<std::string>& fallback = {}) const;
  bool boolean(const std::string& key, bool fallback) const;
  int64_t integer(const std::string& key, int64_t low, int64_t high,
                  std::optional<int64_t> fallback = {}) const;
  double number(const std::string& key, const Range& range, double fallback) const;

  // Made absolute, starting from `folder`.
  Path path(const std::string& key, const Path& folder) const;
  std::vector<Path> paths(const std::string& key, const Path& folder) const;

  // These take a list, or one value that stands for a list of one.
  Words texts(const std::string& key) const;
  std::vector<int64_t> integers(const std::string& key, int64_t low, int64_t high) const;
  std::vector<float> numbers(const std::string& key, const Range& range, double fallback) const;

  // A map with any keys; empty if there is none.
  Document map(const std::string& key) const;

  // A GPU list as text, however it was written; "all" if there is none.
  std::string gpu_list(const std::string& key) const;

  // Writes the key's resolved value, for one that differs from what was read.
  void record(const std::string& key, Document value) const;

  // Whether `chosen`, the value of the key `selector`, is one of `values`. If not, refuses any of `keys`.
  bool only_for(const Words& keys, const std::string& selector, const std::string& chosen,
                const Words& values) const;

  // "job.yaml:3: local.lr: PROBLEM"
  Error error(const std::string& key, const std::string& problem, const std::string& hint) const;

 private:
  const Document& required(const std::string& key) const;
  std::vector<const Document*> items(const std::string& key) const;
  Error mismatch(const std::string& key, const std::string& expected, const Document& found) const;
  int64_t to_integer(const std::string& key, const Document& value, int64_t low, int64_t high) const;
  double to_number(const std::string& key, const Document& value, const Range& range) const;

  const Document* map_;
  Document* resolved_;
  std::string prefix_;
};

}  // namespace covey
