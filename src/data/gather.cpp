#include "data/gather.h"

#include <algorithm>

#include "base/error.h"
#include "base/machine.h"
#include "base/text.h"
#include "data/spellings.h"

namespace covey {
namespace {

constexpr size_t kLongestName = 255;

// The number, if the text is "7", or "7.0" as pandas writes it. "007" is a name.
std::optional<int64_t> plain_integer(std::string_view text) {
  if (text.ends_with(".0")) text.remove_suffix(2);
  const std::optional<int64_t> number = parse_integer(text);
  return number && std::to_string(*number) == text ? number : std::nullopt;
}

}  // namespace

std::byte* extend(Array& array, size_t count) {
  LargeBytes& bytes = array.bytes;
  const size_t held = bytes.size();
  if (held + count > bytes.capacity()) {
    const size_t capacity = held + std::max(count, held / 2);
    require_room(static_cast<double>(capacity), array.origin, "use fewer examples");
    bytes.reserve(capacity);
  }
  bytes.resize(held + count);
  return bytes.data() + held;
}

void Names::add(std::string_view name, int64_t times) {
  if (name.size() > kLongestName) {
    throw bad_input(fmt::format("{} has the name {}, which is longer than {} bytes", origin_, in_quotes(name),
                                kLongestName),
                    "check that this holds labels or clients, and shorten their names");
  }
  auto found = numbers_.find(name);
  if (found == numbers_.end()) {
    found = numbers_.emplace(name, names_.size()).first;
    names_.push_back(&found->first);
  }
  entries_.insert(entries_.end(), times, found->second);
}

void Names::merge_spellings() {
  std::vector<int64_t> counts(names_.size());
  for (const int32_t entry : entries_) ++counts[entry];
  Spellings spellings;
  for (const auto& [name, number] : numbers_) spellings[name] = counts[number];
  for (const auto& [name, usual] : usual_spellings(spellings, origin_))
    names_[numbers_.at(name)] = &numbers_.find(usual)->first;
}

Column Names::as_text() const {
  int64_t width = 1;
  for (const std::string* name : names_) width = std::max(width, std::ssize(*name));
  Column column{{origin_, {ElementType::Kind::Bytes, width}, {size()}, {}}};
  std::byte* target = extend(column, width * size());
  for (const int32_t entry : entries_) {
    std::memcpy(target, names_[entry]->data(), names_[entry]->size());
    target += width;
  }
  return column;
}

Column Names::as_ids() const {
  if (!std::ranges::all_of(names_,
                           [](const std::string* name) { return plain_integer(*name).has_value(); })) {
    return as_text();
  }
  Column column{{origin_, kInt64, {size()}, {}}};
  for (const int32_t entry : entries_) append(column, plain_integer(*names_[entry]).value_or(0));
  return column;
}

}  // namespace covey
