#include "job/section.h"

#include <algorithm>
#include <cmath>
#include <stdexcept>

#include "base/text.h"
#include "base/unicode.h"

namespace covey {
namespace {

using Kind = Document::Kind;
using Form = JobKey::Form;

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

const Document& empty_map() {
  static const Document empty = Document::map();
  return empty;
}

Words names_of(const JobKeys& keys) {
  Words names;
  for (const JobKey& key : keys) names.push_back(key.name);
  return names;
}

bool is_same_value(const Document& one, const Document& other) {
  if (one.kind != other.kind) return false;
  if (one.kind != Kind::Scalar) return one.to_yaml() == other.to_yaml();
  return one.text == other.text;
}

template <class Number>
std::optional<std::string> as_text(const std::optional<Number>& number) {
  return number ? std::optional(fmt::format("{}", *number)) : std::nullopt;
}

}  // namespace

Section::Section(const Document& map, Document& resolved, const JobKeys& keys)
    : Section(map, resolved, keys, "", nullptr) {}

Section::Section(const Document& map, Document& resolved, const JobKeys& keys, std::string prefix,
                 const KeyChoice* chosen)
    : map_(&map),
      resolved_(&resolved),
      rows_(&keys),
      prefix_(std::move(prefix)),
      holds_parameters_(chosen != nullptr) {
  const Words names = names_of(keys);
  for (const Document& child : map.children) {
    if (contains(names, child.key) || (holds_parameters_ && child.key == "name")) continue;
    std::string hint = "the keys here are " + join(names);
    if (chosen != nullptr) {
      hint = fmt::format("'{}' takes {}", chosen->name, names.empty() ? "no parameters" : join(names));
    }
    if (const std::optional<std::string> guess = nearest(child.key, names)) {
      hint = fmt::format("did you mean '{}{}'?", prefix_, *guess);
    }
    throw bad_input(fmt::format("{}: unknown key {}", child.origin, in_quotes(prefix_ + child.key)), hint);
  }
}

Section Section::section(const std::string& key) const {
  const JobKeys& rows = row(key).form(Form::Section).keys;
  const Document& child = value_or(key, empty_map());
  if (child.kind != Kind::Map) {
    throw mismatch(key, fmt::format("a map with keys among {}", join(names_of(rows))), child);
  }
  return {child, *resolved_, rows, prefix_ + key + ".", nullptr};
}

std::pair<const KeyChoice&, Section> Section::select(const std::string& key,
                                                     const std::vector<KeyChoice>& choices) const {
  const Document& usual = row(key).fallback.value;
  const Document& value = value_or(key, usual);
  const Document* name = value.kind == Kind::Map ? value.find("name") : &value;
  Words names;
  for (const KeyChoice& each : choices) names.push_back(each.name);
  if (name == nullptr) {
    throw error(key, "its key 'name' is missing", fmt::format("add name: {}", join(names, " or ")));
  }
  const KeyChoice& chosen = *std::ranges::find(choices, to_choice(key, *name, names), &KeyChoice::name);
  // Always as a map, so that the two ways of writing it resolve alike.
  if (chosen.name != usual.text) resolved_->set(prefix_ + key + ".name", Document::scalar(chosen.name));
  return {chosen, Section(value.kind == Kind::Map ? value : empty_map(), *resolved_, chosen.keys,
                          prefix_ + key + ".", &chosen)};
}

Words Section::keys() const {
  return names_of(*rows_);
}

const JobKey& Section::row(const std::string& key) const {
  const JobKey* found = find_key(*rows_, key);
  if (found == nullptr) throw std::logic_error(fmt::format("the key {}{} has no row", prefix_, key));
  return *found;
}

const Document* Section::find(const std::string& key) const {
  const Document* value = map_->find(key);
  return value == nullptr || value->kind == Kind::Null ? nullptr : value;
}

std::string Section::text(const std::string& key, const std::optional<std::string>& derived) const {
  const Document usual = fallback(key, derived);
  const Document& value = value_or(key, usual);
  std::string result = to_text(key, value);
  record(key, value, usual);
  return result;
}

std::string Section::choice(const std::string& key, const std::optional<std::string>& derived) const {
  const Document usual = fallback(key, derived);
  std::string result = to_choice(key, value_or(key, usual), row(key).form(Form::Choice).choices);
  record(key, Document::scalar(result), usual);
  return result;
}

std::string Section::choice_among(const std::string& key, const Words& supplied) const {
  std::string result = to_choice(key, value_or(key, row(key).fallback.value), supplied);
  record(key, Document::scalar(result));
  return result;
}

bool Section::boolean(const std::string& key) const {
  const Document& value = value_or(key, row(key).fallback.value);
  const bool result = contains({"true", "yes", "on"}, folded(value.text));
  if (!result && !contains({"false", "no", "off"}, folded(value.text))) {
    throw mismatch(key, "true or false", value);
  }
  record(key, Document::scalar(result ? "true" : "false"));
  return result;
}

double Section::number(const std::string& key, std::optional<double> derived) const {
  Document usual = fallback(key, as_text(derived));
  const double result = to_number(key, value_or(key, usual));
  // Spelt as the result is, so that the two compare.
  usual.text = as_text(parse_number(usual.text)).value_or(usual.text);
  record(key, Document::scalar(fmt::format("{}", result)), usual);
  return result;
}

int64_t Section::integer(const std::string& key, std::optional<int64_t> derived, int64_t most) const {
  const Document usual = fallback(key, as_text(derived));
  const int64_t result = to_integer(key, value_or(key, usual), most);
  record(key, Document::scalar(std::to_string(result)), usual);
  return result;
}

std::optional<int> Section::integer_or_word(const std::string& key, std::optional<int> derived) const {
  const Document usual = fallback(key, as_text(derived));
  const Document& value = value_or(key, usual);
  if (!contains(row(key).form(Form::Choice).choices, to_text(key, value))) return integer(key, derived);
  record(key, value, usual);
  return std::nullopt;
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
  return result;
}

std::vector<int64_t> Section::integers(const std::string& key) const {
  std::vector<int64_t> result;
  for (const Document* item : items(key)) result.push_back(to_integer(key, *item, INT64_MAX));
  return result;
}

std::vector<float> Section::numbers(const std::string& key) const {
  if (value_or(key, row(key).fallback.value).kind != Kind::List) return {static_cast<float>(number(key))};
  std::vector<float> result;
  for (const Document* item : items(key)) result.push_back(static_cast<float>(to_number(key, *item)));
  return result;
}

Document Section::map(const std::string& key) const {
  const Document& value = value_or(key, row(key).fallback.value);
  if (value.kind != Kind::Map) throw mismatch(key, "a map", value);
  record(key, value);
  return value;
}

std::string Section::gpu_list(const std::string& key) const {
  if (!has(key, Kind::List)) return text(key);
  Words entries;
  for (const Document* item : items(key)) {
    entries.push_back(item->kind == Kind::List ? item->to_yaml() : item->text);
  }
  return join(entries, ",");
}

void Section::record(const std::string& key, Document value) const {
  record(key, std::move(value), row(key).fallback.value);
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

Document Section::fallback(const std::string& key, const std::optional<std::string>& derived) const {
  return derived ? Document::scalar(*derived) : row(key).fallback.value;
}

const Document& Section::value_or(const std::string& key, const Document& otherwise) const {
  if (const Document* value = find(key)) return *value;
  if (otherwise.kind != Kind::Null) return otherwise;
  throw error(key, "this key is required", "add it; docs/job-file.md describes every key");
}

std::string Section::to_text(const std::string& key, const Document& value) const {
  if (value.kind != Kind::Scalar || value.text.empty() || value.text.find('\0') != std::string::npos) {
    throw mismatch(key, "a word or a number", value);
  }
  return value.text;
}

std::string Section::to_choice(const std::string& key, const Document& value, const Words& values) const {
  std::string written = to_text(key, value);
  if (contains(values, written)) return written;
  if (std::string plain = folded(written); contains(values, plain)) return plain;
  const std::optional<std::string> guess = nearest(written, values);
  throw error(key, fmt::format("expected {}, found {}", join(values, " or "), in_quotes(written)),
              guess ? fmt::format("did you mean '{}'?", *guess) : "use one of those");
}

int64_t Section::to_integer(const std::string& key, const Document& value, int64_t most) const {
  const ValueForm& form = row(key).form(Form::Integer);
  most = std::min(most, form.most);
  const std::optional<int64_t> result = parse_integer(value.text);
  if (!result || *result < form.least || *result > most) {
    throw mismatch(key, fmt::format("a whole number from {} to {}", form.least, most), value);
  }
  return *result;
}

double Section::to_number(const std::string& key, const Document& value) const {
  const Range& range = row(key).form(Form::Number).range;
  const double result = parse_number(value.text).value_or(NAN);
  // Training is in float32, so a value that rounds onto an excluded bound is outside too.
  const bool within = result >= range.low && result <= range.high &&
                      !(range.low_excluded && static_cast<float>(result) == range.low) &&
                      !(range.high_excluded && static_cast<float>(result) == range.high);
  if (!within) throw mismatch(key, describe(range), value);
  return result;
}

// Records the value as it is written.
std::vector<const Document*> Section::items(const std::string& key) const {
  const Document& value = value_or(key, row(key).fallback.value);
  record(key, value);
  if (value.kind != Kind::List) return {&value};
  if (value.children.empty() && row(key).form(Form::List).least > 0) {
    throw mismatch(key, "at least one value", value);
  }
  std::vector<const Document*> result;
  for (const Document& item : value.children) result.push_back(&item);
  return result;
}

Error Section::mismatch(const std::string& key, const std::string& expected, const Document& found) const {
  return error(key, fmt::format("expected {}, found {}", expected, describe(found)),
               "correct the value; docs/job-file.md describes every key");
}

void Section::record(const std::string& key, Document value, const Document& otherwise) const {
  using Recorded = KeyDefault::Recorded;
  const Recorded when = row(key).fallback.recorded;
  if (when == Recorded::IfStated && !has(key)) return;
  if (when == Recorded::UnlessDefault && !holds_parameters_ && is_same_value(value, otherwise)) return;
  resolved_->set(prefix_ + key, std::move(value));
}

}  // namespace covey
