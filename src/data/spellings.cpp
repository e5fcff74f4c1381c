#include "data/spellings.h"

#include <algorithm>
#include <set>

#include "base/unicode.h"

namespace covey {
namespace {

std::string key_of(const std::string& name) {
  std::string key = folded(name);
  if (key.size() > 1 && key.ends_with('.')) key.pop_back();
  return key;
}

bool is_letter(const std::string& name) {
  return std::ranges::count_if(name, [](unsigned char byte) { return (byte & 0xc0) != 0x80; }) == 1;
}

// More single letters than the likes of Y and N, or A to E.
template <class Names>
bool is_alphabet(const Names& names) {
  constexpr size_t kMostGrades = 6;
  std::set<std::string> letters;
  for (const auto& entry : names) {
    if (is_letter(entry.first)) letters.insert(key_of(entry.first));
  }
  return letters.size() > kMostGrades;
}

}  // namespace

std::map<std::string, std::string> usual_spellings(const Spellings& spellings) {
  const bool keeps_letters = is_alphabet(spellings);
  const auto key = [&](const std::string& name) {
    return keeps_letters && is_letter(name) ? name : key_of(name);
  };
  std::map<std::string, const Spellings::value_type*> commonest;
  for (const auto& entry : spellings) {
    const auto*& best = commonest[key(entry.first)];
    if (best == nullptr || entry.second > best->second) best = &entry;
  }
  std::map<std::string, std::string> usual;
  for (const auto& entry : spellings) usual[entry.first] = commonest[key(entry.first)]->first;
  return usual;
}

NameIndex::NameIndex(const std::vector<std::string>& names) {
  for (const std::string& name : names) exact_.emplace(name, exact_.size());
  const bool keeps_letters = is_alphabet(exact_);
  for (const auto& [name, number] : exact_) {
    if (keeps_letters && is_letter(name)) continue;
    if (const auto [entry, is_new] = loose_.emplace(key_of(name), number); !is_new) entry->second.reset();
  }
}

std::optional<int32_t> NameIndex::find(const std::string& name) const {
  if (const auto found = exact_.find(name); found != exact_.end()) return found->second;
  const auto found = loose_.find(key_of(name));
  return found != loose_.end() ? found->second : std::nullopt;
}

}  // namespace covey
