#include "data/table/feature_column.h"

#include <algorithm>
#include <cmath>

#include "base/log.h"
#include "base/text.h"
#include "data/table/dates.h"

namespace covey {
namespace {

constexpr size_t kMostCategories = 1000;

constexpr const char* kTextHint =
    "correct it, or leave the column out with `ignore` beside `path`; if its values are categories, list "
    "them "
    "under data.categories";

// Such as 12 kg, $3.50, 7% or <5: one number, and something around it.
bool is_quantity(const std::string& text) {
  constexpr const char* kDigits = "0123456789";
  const size_t start = text.find_first_of(kDigits);
  if (start == std::string::npos) return false;
  const auto is_letter = [](unsigned char letter) { return std::isalpha(letter) != 0; };
  return std::ranges::none_of(text.substr(0, start), is_letter) &&
         text.find_first_of(kDigits, text.find_first_not_of("0123456789.,", start)) == std::string::npos;
}

}  // namespace

FeatureColumn::FeatureColumn(std::string name, const std::vector<std::string>* categories,
                             bool may_find_categories)
    : name_(std::move(name)),
      kind_(categories != nullptr ? Kind::Text : Kind::Unknown),
      holds_only_flags_(categories == nullptr),
      may_find_categories_(may_find_categories),
      categories_(categories != nullptr ? *categories : std::vector<std::string>()) {}

void FeatureColumn::begin_table(NumberStyle style, const std::string& date_order) {
  style_ = style;
  if (holds_only_flags_) earlier_placeholder_ = placeholder_;
  is_day_first_ = date_order.empty() ? std::nullopt : std::optional(date_order == "day_first");
}

void FeatureColumn::look_at(const std::string& cell) {
  if (is_missing_number(cell)) {
    if (!is_missing(cell)) placeholder_ = cell;
    return;
  }
  if (kind_ == Kind::Unknown) {
    const bool is_number = number_in(cell, {'.', true}) || number_in(cell, {',', true});
    kind_ = is_number ? Kind::Number : date_in(cell) ? Kind::Date : Kind::Text;
  }
  if (kind_ == Kind::Text && !value_in(cell, style_)) holds_only_flags_ = false;
  if (kind_ != Kind::Date || is_day_first_) return;
  const Date date = date_in(cell).value_or(Date());
  if (date.day_first.has_value() != date.month_first.has_value()) is_day_first_ = date.day_first.has_value();
}

bool FeatureColumn::lacks(const std::string& cell) const {
  if (kind_ != Kind::Text) return is_missing_number(cell);
  // Among names, None or - is one more, as of a medicine or a test's result.
  return (holds_only_flags_ ? is_missing_number(cell) : is_missing(cell)) &&
         std::ranges::count(categories_, cell) == 0;
}

Error FeatureColumn::fault(const std::string& place, const std::string& problem,
                           const std::string& hint) const {
  return bad_input(fmt::format("{}: column {} {}", place, in_quotes(name_), problem), hint);
}

float FeatureColumn::value_of(const std::string& cell, const Place& place) {
  if (lacks(cell)) return NAN;
  if (kind_ != Kind::Text) return kind_ == Kind::Date ? date_of(cell, place) : number_of(cell, place);
  const auto [entry, is_new] = codes_.try_emplace(cell, words_.size());
  if (is_new) words_.push_back({printable(cell), place()});
  ++words_[entry->second].count;
  return static_cast<float>(entry->second);
}

float FeatureColumn::number_of(const std::string& cell, const Place& place) const {
  // Among numbers, Y and N could be anything.
  const std::optional<double> value = cell.size() == 1 ? number_in(cell, style_) : value_in(cell, style_);
  if (value && !std::isinf(static_cast<float>(*value))) return static_cast<float>(*value);
  if (value) {
    throw fault(place(), fmt::format("has {}, which is too large for float32", in_quotes(cell)),
                "correct it, or scale the column");
  }
  if (!looks_like_value(cell) || date_in(cell)) {
    throw fault(place(), fmt::format("has {}, expected a finite number", in_quotes(cell)), kTextHint);
  }
  throw fault(
      place(),
      fmt::format("has {}, expected a number with a decimal {}{}", in_quotes(cell),
                  style_.decimal == '.' ? "point" : "comma",
                  style_.grouped ? "" : " and no mark between thousands"),
      "write all numbers alike; with `decimal` set beside `path`, the other mark may separate thousands");
}

float FeatureColumn::date_of(const std::string& cell, const Place& place) const {
  const Date date = date_in(cell).value_or(Date());
  if (!is_day_first_ && date.day_first != date.month_first) {
    throw fault(
        place(),
        fmt::format("has {}, and no date shows whether the day or the month is first", in_quotes(cell)),
        "beside `path`, set dates: day_first or dates: month_first");
  }
  if (const std::optional<double> years = is_day_first_ == false ? date.month_first : date.day_first)
    return static_cast<float>(*years);
  throw fault(place(),
              fmt::format("has {}, expected a real date written like the others, with a year of four digits",
                          in_quotes(cell)),
              kTextHint);
}

void FeatureColumn::find_categories() {
  const auto is_number = [&](const Word& word) { return number_in(word.text, style_).has_value(); };
  const Word& text = *std::ranges::find_if_not(
      words_, [&](const Word& word) { return value_in(word.text, style_).has_value(); });
  if (!may_find_categories_ || std::ranges::any_of(words_, is_number) ||
      (words_.size() > 2 &&
       3 * std::ranges::count_if(words_, is_quantity, &Word::text) > 2 * std::ssize(words_))) {
    throw fault(text.first_place, fmt::format("has {}, expected a finite number", in_quotes(text.text)),
                kTextHint);
  }
  if (!earlier_placeholder_.empty()) {
    throw fault(
        text.first_place,
        fmt::format(
            "has categories such as {}, but only {} in an earlier file, which could be one more or no value",
            in_quotes(text.text), in_quotes(earlier_placeholder_)),
        "list its values under data.categories");
  }
  Spellings spellings;
  size_t rows = 0;
  for (const Word& word : words_) rows += spellings[word.text] = word.count;
  std::vector<std::string> names = distinct_names(spellings, "column " + in_quotes(name_), "data.categories");
  if (names.size() > kMostCategories || (names.size() > 4 && 2 * names.size() > rows)) {
    throw fault(
        text.first_place,
        fmt::format("has text, such as {}, with {} different values: too many for categories",
                    in_quotes(text.text), names.size()),
        "beside `path`, name the column as the `label` or the `client`, or leave it out with `ignore`; or "
        "list its values under data.categories");
  }
  categories_ = std::move(names);
}

std::vector<float> FeatureColumn::decode(bool is_training) {
  std::vector<float> values;
  const auto is_flag = [&](const Word& word) { return value_in(word.text, style_).has_value(); };
  if (categories_.empty() && std::ranges::all_of(words_, is_flag)) {
    for (const Word& word : words_)
      values.push_back(static_cast<float>(value_in(word.text, style_).value_or(0)));
    return values;
  }
  if (categories_.empty()) find_categories();
  const NameIndex index(categories_);
  std::vector<std::string> unknown;
  for (const Word& word : words_) {
    const std::optional<int32_t> category = index.find(word.text);
    if (!category && is_training) {
      throw fault(word.first_place,
                  fmt::format("has {}, which is not among its categories", in_quotes(word.text)),
                  "correct it, or add it under data.categories");
    }
    if (!category) unknown.push_back(word.text);
    values.push_back(static_cast<float>(category.value_or(-1)));
  }
  if (!unknown.empty()) {
    log::warning(
        fmt::format("in the test data, column {} has values that training lacks, which count as none of its "
                    "categories: {}",
                    in_quotes(name_), first_few(unknown)));
  }
  return values;
}

}  // namespace covey
