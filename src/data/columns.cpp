#include "data/columns.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "base/error.h"
#include "base/text.h"
#include "data/spellings.h"

namespace covey {
namespace {

std::vector<int64_t> whole_numbers(const Column& column, const char* meaning, const char* hint) {
  if (!column.type.is_real()) return column.as<int64_t>();
  std::vector<int64_t> result;
  for (const double value : column.as<double>()) {
    if (!(std::abs(value) <= 0x1p53) || value != std::floor(value)) {
      throw bad_input(fmt::format("{} has {} {}, expected a whole number as its {}", column.origin,
                                  std::isnan(value) ? "a NaN" : fmt::format("{}", value),
                                  column.place(std::ssize(result)), meaning),
                      hint);
    }
    result.push_back(static_cast<int64_t>(value));
  }
  return result;
}

template <class T>
std::vector<T> distinct(std::vector<T> values) {
  std::ranges::sort(values);
  values.erase(std::unique(values.begin(), values.end()), values.end());
  return values;
}

template <class T>
Clients group(const std::vector<T>& ids) {
  const std::vector<T> ordered = distinct(ids);
  std::vector<int32_t> owners;
  owners.reserve(ids.size());
  for (const T& id : ids) owners.push_back(std::ranges::lower_bound(ordered, id) - ordered.begin());
  std::vector<std::string> names;
  names.reserve(ordered.size());
  for (const T& id : ordered) names.push_back(fmt::format("{}", id));
  return {owners, static_cast<int>(ordered.size()), std::move(names)};
}

std::vector<int32_t> labels_by_name(const Column& y, const std::vector<std::string>& class_names) {
  const NameIndex index(class_names);
  std::vector<int32_t> labels;
  for (const std::string& name : texts_of(y)) {
    const std::optional<int32_t> found = index.find(name);
    if (!found) {
      throw bad_input(fmt::format("{} has the label {} {}, which is not a known class", y.origin,
                                  in_quotes(name), y.place(std::ssize(labels))),
                      "list every class, in order, under data.classes");
    }
    labels.push_back(*found);
  }
  return labels;
}

}  // namespace

std::string Column::place(int64_t example) const {
  return locate ? "at " + locate(example) : fmt::format("in example {} (counted from 0)", example);
}

std::vector<std::string> texts_of(const Array& column) {
  std::vector<std::string> result;
  for (size_t at = 0; at < column.bytes.size(); at += column.type.bytes) {
    const std::string text = decode_text(column.type, &column.bytes[at]);
    // Bytes may be in any encoding, and must stay distinct when written as UTF-8.
    result.push_back(column.type.kind == ElementType::Kind::Bytes ? printable(text) : text);
  }
  return result;
}

std::vector<std::string> distinct_texts(const Array& column) {
  return distinct(texts_of(column));
}

std::vector<std::string> class_names_in(const Array& column) {
  Spellings spellings;
  for (const std::string& text : texts_of(column)) ++spellings[text];
  return distinct_names(spellings, column.origin, "data.classes");
}

std::vector<int32_t> to_labels(const Column& y, int64_t class_limit,
                               const std::vector<std::string>& class_names) {
  if (y.type.is_text()) return labels_by_name(y, class_names);
  std::vector<int32_t> labels;
  for (const int64_t label :
       whole_numbers(y, "label", "remove or correct such examples; to predict a quantity, set loss: mse")) {
    if (label < 0 || label >= class_limit) {
      throw bad_input(fmt::format("{} has the label {} {}, expected 0 to {}", y.origin, label,
                                  y.place(std::ssize(labels)), class_limit - 1),
                      "number the classes from 0, and check data.classes if the job sets it; a table's may "
                      "be listed there, as in [-1, 1]");
    }
    labels.push_back(static_cast<int32_t>(label));
  }
  return labels;
}

Clients group_by_id(const Column& ids) {
  if (ids.type.is_text()) return group(texts_of(ids));
  const std::vector<int64_t> numbers = whole_numbers(ids, "client", "remove such examples, or correct them");
  // Hashed ids use all 64 bits.
  if (ids.type.kind == ElementType::Kind::Unsigned) {
    return group(std::vector<uint64_t>(numbers.begin(), numbers.end()));
  }
  return group(numbers);
}

}  // namespace covey
