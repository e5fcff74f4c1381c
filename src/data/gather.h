// Builds arrays one example at a time, for the formats that do not state their size.
#pragma once

#include <cstring>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "data/columns.h"

namespace covey {

// Adds `count` bytes of zeros and returns them. Throws bad input if memory would run out.
std::byte* extend(Array& array, size_t count);

template <class T>
void append(Array& array, T value) {
  std::memcpy(extend(array, sizeof value), &value, sizeof value);
}

// Labels or client ids that arrive as text.
class Names {
 public:
  explicit Names(std::string origin) : origin_(std::move(origin)) {}

  void add(std::string_view name, int64_t times = 1);
  int64_t size() const { return std::ssize(entries_); }

  // Gives each entry the usual spelling of its name. No more may be added.
  void merge_spellings();

  Column as_text() const;

  // As numbers if all are plain integers, and else as text.
  Column as_ids() const;

 private:
  std::string origin_;
  std::map<std::string, int32_t, std::less<>> numbers_;
  std::vector<const std::string*> names_;  // the keys of `numbers_`, by their value
  std::vector<int32_t> entries_;
};

}  // namespace covey
