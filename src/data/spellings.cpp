#include "data/spellings.h"

#include <algorithm>
#include <set>

#include "base/error.h"
#include "base/log.h"
#include "base/text.h"
#include "base/unicode.h"
#include "base/utf8.h"

namespace covey {
namespace {

int64_t letter_count(const std::string& name) {
  return std::ranges::count_if(name, starts_character);
}

// More single letters than the likes of Y and N, or A to E.
template <class Names>
bool is_alphabet(const Names& names) {
  constexpr size_t kMostGrades = 6;
  std::set<std::string> letters;
  for (const auto& entry : names) {
    if (letter_count(entry.first) == 1) letters.insert(folded(entry.first));
  }
  return letters.size() > kMostGrades;
}

// Case can carry meaning in a short code, such as Aa, and in one such as xK3.
bool may_depend_on_case(const std::string& name, bool in_alphabet) {
  if (letter_count(name) <= 2 && name.size() <= 4) {
    const std::set<std::string> answers{"y", "n", "t", "f", "m", "no", "ok"};
    return in_alphabet || !answers.contains(lower_case(name));
  }
  const auto is_small = [](char letter) { return letter >= 'a' && letter <= 'z'; };
  const auto is_capital = [](char letter) { return letter >= 'A' && letter <= 'Z'; };
  return std::ranges::adjacent_find(
             name, [&](char one, char next) { return is_small(one) && is_capital(next); }) != name.end();
}

std::string key_of(const std::string& name, bool in_alphabet) {
  std::string plain = trimmed(normalised(name));
  if (plain.size() > 1 && plain.ends_with('.')) plain.pop_back();
  return may_depend_on_case(plain, in_alphabet) ? plain : folded(plain);
}

}  // namespace

std::map<std::string, std::string> usual_spellings(const Spellings& spellings, const std::string& origin) {
  const bool in_alphabet = is_alphabet(spellings);
  std::map<std::string, const Spellings::value_type*> commonest;
  for (const auto& entry : spellings) {
    const auto*& best = commonest[key_of(entry.first, in_alphabet)];
    if (best == nullptr || entry.second > best->second) best = &entry;
  }
  std::map<std::string, std::string> usual;
  std::vector<std::string> merged;
  for (const auto& [name, count] : spellings) {
    const std::string& chosen = usual[name] = commonest[key_of(name, in_alphabet)]->first;
    if (chosen != name) merged.push_back(fmt::format("'{}' as '{}'", name, chosen));
  }
  if (!merged.empty()) log::warning(fmt::format("{}: reading {}", origin, first_few(merged)));
  return usual;
}

std::vector<std::string> distinct_names(const Spellings& spellings, const std::string& origin,
                                        const char* key) {
  std::set<std::string> names;
  for (const auto& entry : usual_spellings(spellings, origin)) names.insert(entry.second);
  const bool in_alphabet = is_alphabet(spellings);
  std::map<std::string, const std::string*> by_letters;
  for (const std::string& name : names) {
    const auto [twin, is_new] = by_letters.emplace(folded(name), &name);
    if (is_new || (in_alphabet && letter_count(name) == 1)) continue;
    throw bad_input(fmt::format("{} has {} and {}, which differ only in letter case", origin,
                                in_quotes(*twin->second), in_quotes(name)),
                    fmt::format("spell them alike or, if they are two, list every value under {}", key));
  }
  return {names.begin(), names.end()};
}

NameIndex::NameIndex(const std::vector<std::string>& names) {
  for (const std::string& name : names) exact_.emplace(name, exact_.size());
  in_alphabet_ = is_alphabet(exact_);
  for (const auto& [name, number] : exact_) {
    if (const auto [entry, is_new] = loose_.emplace(key_of(name, in_alphabet_), number); !is_new)
      entry->second.reset();
  }
}

std::optional<int32_t> NameIndex::find(const std::string& name) const {
  if (const auto found = exact_.find(name); found != exact_.end()) return found->second;
  const auto found = loose_.find(key_of(name, in_alphabet_));
  return found != loose_.end() ? found->second : std::nullopt;
}

}  // namespace covey
