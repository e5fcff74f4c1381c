// Typed, checked reading of one map in a job file.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "base/error.h"
#include "job/document.h"
#include "job/job_key.h"

namespace covey {

// A getter takes its key's type, range and default from the key's row, and writes what it returns to
// `resolved`. `derived` is a default that depends on other keys, and stands in for the row's. With neither,
// the key is required. A bad value throws bad input, and a key or a type that no row has, std::logic_error.
class Section {
 public:
  // Refuses any key outside `keys`. The documents and the rows must outlive the section.
  Section(const Document& map, Document& resolved, const JobKeys& keys);

  // Empty if the key is absent.
  Section section(const std::string& key) const;

  // For a selection: the choice, and a section of its parameters. `choices` must outlive both. Parameters are
  // recorded at their defaults too, since whoever is still writing an algorithm may change those.
  std::pair<const KeyChoice&, Section> select(const std::string& key,
                                              const std::vector<KeyChoice>& choices) const;

  Words keys() const;
  const JobKey& row(const std::string& key) const;

  // Null if the key is absent or has no value.
  const Document* find(const std::string& key) const;
  bool has(const std::string& key) const { return find(key) != nullptr; }
  bool has(const std::string& key, Document::Kind kind) const { return has(key) && find(key)->kind == kind; }

  std::string text(const std::string& key, const std::optional<std::string>& derived = {}) const;
  std::string choice(const std::string& key, const std::optional<std::string>& derived = {}) const;
  std::string choice_among(const std::string& key, const Words& supplied) const;
  bool boolean(const std::string& key) const;
  double number(const std::string& key, std::optional<double> derived = {}) const;

  // `most` narrows the row's range.
  int64_t integer(const std::string& key, std::optional<int64_t> derived = {},
                  int64_t most = INT64_MAX) const;

  // Empty for the row's one word, such as `all`.
  std::optional<int> integer_or_word(const std::string& key, std::optional<int> derived = {}) const;

  // Made absolute, starting from `folder`.
  Path path(const std::string& key, const Path& folder) const;
  std::vector<Path> paths(const std::string& key, const Path& folder) const;

  // These take a list, or one value that stands for a list of one.
  Words texts(const std::string& key) const;
  std::vector<int64_t> integers(const std::string& key) const;
  std::vector<float> numbers(const std::string& key) const;

  // A map with any keys.
  Document map(const std::string& key) const;

  // A GPU list as text, however it was written.
  std::string gpu_list(const std::string& key) const;

  // Writes the key's resolved value, for one that differs from what was read.
  void record(const std::string& key, Document value) const;

  // Whether `chosen`, the value of the key `selector`, is one of `values`. If not, refuses any of `keys`.
  bool only_for(const Words& keys, const std::string& selector, const std::string& chosen,
                const Words& values) const;

  // "job.yaml:3: local.lr: PROBLEM"
  Error error(const std::string& key, const std::string& problem, const std::string& hint) const;

 private:
  Section(const Document& map, Document& resolved, const JobKeys& keys, std::string prefix,
          const KeyChoice* chosen);

  Document fallback(const std::string& key, const std::optional<std::string>& derived) const;
  const Document& value_or(const std::string& key, const Document& otherwise) const;
  std::string to_text(const std::string& key, const Document& value) const;
  std::string to_choice(const std::string& key, const Document& value, const Words& values) const;
  int64_t to_integer(const std::string& key, const Document& value, int64_t most) const;
  double to_number(const std::string& key, const Document& value) const;
  std::vector<const Document*> items(const std::string& key) const;
  Error mismatch(const std::string& key, const std::string& expected, const Document& found) const;
  void record(const std::string& key, Document value, const Document& otherwise) const;

  const Document* map_;
  Document* resolved_;
  const JobKeys* rows_;
  std::string prefix_;
  bool holds_parameters_;
};

}  // namespace covey
