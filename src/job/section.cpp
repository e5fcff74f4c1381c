#include "job/section.h"

#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "base/unicode.h"

namespace covey {
namespace {

using Kind = Document::Kind;

bool contains(const Words& words, const std::string& word) {
  return std::ranges::find(words, word) != words.end();
}

std::string describe(const Document& value) {
  if (value.kind == Kind::Scalar) return in_quotes(value.text);
  if (value.kind == Kind::List) return value.children.empty() ? "an empty list" : "a list";
  return value.kind == Kind::Map ? "a map" : "nothing";
}

std::string describe(const Range& range) {
  Words bounds;
  if (range.low > Range().low) {
    bounds.push_back(fmt::format("{} {}", range.low_excluded ? "above" : "of at least", range.low));
  }
  if (range.high < Range().high) {
    bounds.push_back(fmt::format("{} {}", range.high_excluded ? "below" : "at most", range.high));
  }
  return bounds.empty() ? "a finite number" : "a finite number " + join(bounds, " and ");
}

}  // namespace

Section::Section(const Document& map, Document& resolved, const Words& keys, std::string prefix)
    : map_(&map), resolved_(&resolved), prefix_(std::move(prefix)) {
  for (const Document& child : map.children) {
    if (contains(keys, child.key)) continue;
    const std::optional<std::string> guess = nearest(child.key, keys);
    throw bad_input(
        fmt::format("{}: unknown key {}", child.origin, in_quotes(prefix_ + child.key)),
        guess ? fmt::format("did you mean '{}{}'?", prefix_, *guess) : "the keys here are " + join(keys));
  }
}

Section Section::section(const std::string& key, const Words& keys) const {
  static const Document empty;
  const Document* child = find(key);
  if (child != nullptr && child->kind != Kind::Map) {
    throw mismatch(key, fmt::format("a map with keys among {}", join(keys)), *child);
  }
  return {child != nullptr ? *child : empty, *resolved_, keys, prefix_ + key + "."};
}

const Document* Section::find(const std::string& key) const {
  const Document* value = map_->find(key);
  return value == nullptr || value->kind == Kind::Null ? nullptr : value;
}

std::string Section::text(const std::string& key, const std::optional<std::string>& fallback) const {
  const Document value = !has(key) && fallback ? Document::scalar(*fallback) : required(key);
  if (value.kind != Kind::Scalar || value.text.empty() || value.text.find('\0') != std::string::npos) {
    throw mismatch(key, "a word or a number", value);
  }
  record(key, value);
  return value.text;
}

std::string Section::choice(const std::string& key, const Words& values,
                            const std::optional<std::string>& fallback) const {
  std::string value = text(key, fallback);
  if (contains(values, value)) return value;
  if (std::string plain = folded(value); contains(values, plain)) {
    record(key, Document::scalar(plain));
    return plain;
  }
  const std::optional<std::string> guess = nearest(value, values);
  throw error(key, fmt::format("expected {}, found {}", join(values, " or "), in_quotes(value)),
              guess ? fmt::format("did you mean '{}'?", *guess) : "use one of those");
}

bool Section::boolean(const std::string& key, bool fallback) const {
  bool result = fallback;
  if (const Document* value = find(key)) {
    result = contains({"true", "yes", "on"}, folded(value->text));
    if (!result && !contains({"false", "no", "off"}, folded(value->text))) {
      throw mismatch(key, "true or false", *value);
    }
  }
  record(key, Document::scalar(result ? "true" : "false"));
  return result;
}

int64_t Section::integer(const std::string& key, int64_t low, int64_t high,
                         std::optional<int64_t> fallback) const {
  const int64_t result = !has(key) && fallback ? *fallback : to_integer(key, required(key), low, high);
  record(key, Document::scalar(std::to_string(result)));
  return result;
}

double Section::number(const std::string& key, const Range& range, double fallback) const {
  const double result = has(key) ? to_number(key, required(key), range) : fallback;
  record(key, Document::scalar(fmt::format("{}", result)));
  return result;
}

Path Section::path(const std::string& key, const Path& folder) const {
  Path result = absolute_path(text(key), folder);
  record(key, Document::scalar(result.string()));
  return result;
}

std::vector<Path> Section::paths(const std::string& key, const Path& folder) const {
  Words absolute = texts(key);
  for (std::string& path : absolute) path = absolute_path(path, folder);
  record(key, Document::list(absolute));
  return {absolute.begin(), absolute.end()};
}

Words Section::texts(const std::string& key) const {
  Words result;
  for (const Document* item : items(key)) {
    if (item->kind != Kind::Scalar) throw mismatch(key, "a list of words or numbers", *item);
    result.push_back(item->text);
  }
  record(key, required(key));
  return result;
}

std::vector<int64_t> Section::integers(const std::string& key, int64_t low, int64_t high) const {
  std::vector<int64_t> result;
  for (const Document* item : items(key)) result.push_back(to_integer(key, *item, low, high));
  record(key, required(key));
  return result;
}

std::vector<float> Section::numbers(const std::string& key, const Range& range, double fallback) const {
  if (!has(key, Kind::List)) return {static_cast<float>(number(key, range, fallback))};
  std::vector<float> result;
  for (const Document* item : items(key)) result.push_back(static_cast<float>(to_number(key, *item, range)));
  record(key, required(key));
  return result;
}

Document Section::map(const std::string& key) const {
  Document value = has(key) ? *find(key) : Document{Kind::Map, "", "", false, "", {}};
  if (value.kind != Kind::Map) throw mismatch(key, "a map", value);
  record(key, value);
  return value;
}

std::string Section::gpu_list(const std::string& key) const {
  if (!has(key, Kind::List)) return text(key, "all");
  Words entries;
  for (const Document* item : items(key)) {
    entries.push_back(item->kind == Kind::List ? item->to_yaml() : item->text);
  }
  record(key, required(key));
  return join(entries, ",");
}

bool Section::only_for(const Words& keys, const std::string& selector, const std::string& chosen,
                       const Words& values) const {
  if (std::ranges::count(values, chosen) > 0) return true;
  for (const std::string& key : keys) {
    if (!has(key)) continue;
    throw error(key, fmt::format("has no meaning for {} '{}'", selector, chosen),
                fmt::format("remove it, or set {}: {}", selector, join(values, " or ")));
  }
  return false;
}

Error Section::error(const std::string& key, const std::string& problem, const std::string& hint) const {
  const Document* value = map_->find(key);
  return bad_input(
      fmt::format("{}: {}{}: {}", (value != nullptr ? value : map_)->origin, prefix_, key, problem), hint);
}

const Document& Section::required(const std::string& key) const {
  const Document* value = find(key);
  if (value == nullptr) {
    throw error(key, "this key is required", "add it; docs/job-file.md describes every key");
  }
  return *value;
}

std::vector<const Document*> Section::items(const std::string& key) const {
  const Document& value = required(key);
  if (value.kind != Kind::List) return {&value};
  if (value.children.empty()) throw mismatch(key, "at least one value", value);
  std::vector<const Document*> result;
  for (const Document& item : value.children) result.push_back(&item);
  return result;
}

Error Section::mismatch(const std::string& key, const std::string& expected, const Document& found) const {
  return error(key, fmt::format("expected {}, found {}", expected, describe(found)),
               "correct the value; docs/job-file.md describes every key");
}

int64_t Section::to_integer(const std::string& key, const Document& value, int64_t low, int64_t high) const {
  const std::optional<int64_t> result = parse_integer(value.text);
  if (!result || *result < low || *result > high) {
    throw mismatch(key, fmt::format("a whole number from {} to {}", low, high), value);
  }
  return *result;
}

double Section::to_number(const std::string& key, const Document& value, const Range& range) const {
  const double result = parse_number(value.text).value_or(NAN);
  // Training is in float32, so a value that rounds onto an excluded bound is outside too.
  const bool within = result >= range.low && result <= range.high &&
                      !(range.low_excluded && static_cast<float>(result) == range.low) &&
                      !(range.high_excluded && static_cast<float>(result) == range.high);
  if (!within) throw mismatch(key, describe(range), value);
  return result;
}

void Section::record(const std::string& key, Document value) const {
  resolved_->set(prefix_ + key, std::move(value));
}

}  // namespace covey
