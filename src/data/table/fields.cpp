#include "data/table/fields.h"

#include <algorithm>

#include "base/error.h"
#include "base/log.h"
#include "base/text.h"
#include "base/unicode.h"

namespace covey {
namespace {

using Words = std::vector<std::string>;

constexpr size_t kLongestSuggestion = 80;

class Finder {
 public:
  Finder(const OpenTable& table, const std::string& file) : table_(table), file_(file) {
    for (int index = 0; index < table.form.width; ++index) {
      by_name_.emplace(folded(table.names[index]), index);
    }
  }

  Field at(int index) const { return {table_.names[index], index}; }

  // By its exact name, or else in any letter case.
  std::optional<Field> named(const std::string& name) const {
    std::vector<int> matches;
    const auto [begin, end] = by_name_.equal_range(folded(name));
    for (auto entry = begin; entry != end; ++entry) matches.push_back(entry->second);
    const auto differs = [&](int index) { return table_.names[index] != name; };
    if (!std::ranges::all_of(matches, differs)) std::erase_if(matches, differs);
    if (matches.size() > 1) {
      throw bad_input(fmt::format("{}: columns {} and {} are both named {}", file_, matches[0] + 1,
                                  matches[1] + 1, in_quotes(name)),
                      "give them different names");
    }
    return matches.empty() ? std::nullopt : std::optional(at(matches[0]));
  }

  // By its name, or else by its number from 1.
  Field stated(const std::string& name) const {
    if (const std::optional<Field> field = named(name)) return *field;
    const int64_t number = parse_integer(name).value_or(0);
    if (number >= 1 && number <= table_.form.width) return at(static_cast<int>(number) - 1);
    throw absent(name);
  }

  std::vector<Field> stated(const Words& names) const {
    std::vector<Field> fields;
    fields.reserve(names.size());
    for (const std::string& name : names) fields.push_back(stated(name));
    return fields;
  }

  // The column that matches one of an earlier table: by name if both have headers, and else by place.
  std::optional<Field> like(const Field& field, const TableForm& earlier) const {
    if (table_.form.has_header && earlier.has_header) return named(field.name);
    if (table_.form.width == earlier.width) return at(field.index);
    throw bad_input(
        fmt::format("{} has {} columns, but the first table has {}", file_, table_.form.width, earlier.width),
        "give every table the same columns, or give each a header");
  }

  std::vector<Field> like(const std::vector<Field>& earlier_fields, const TableForm& earlier) const {
    std::vector<Field> fields;
    for (const Field& field : earlier_fields) {
      const std::optional<Field> found = like(field, earlier);
      if (!found) throw absent(field.name);
      fields.push_back(*found);
    }
    return fields;
  }

  Error absent(const std::string& name) const {
    if (!table_.form.has_header) {
      return bad_input(fmt::format("{} has no column {}: it has {} columns, and no header", file_,
                                   in_quotes(name), table_.form.width),
                       "give columns by their number, counted from 1");
    }
    Words short_names = table_.names;
    std::erase_if(short_names, [](const std::string& other) { return other.size() > kLongestSuggestion; });
    const std::optional<std::string> guess = nearest(name, short_names);
    return bad_input(fmt::format("{} has no column {}; its header has {}", file_, in_quotes(name),
                                 first_few(table_.names)),
                     guess ? fmt::format("did you mean {}?", in_quotes(*guess))
                           : "add that column to the file, or in the job give columns by those names, or by "
                             "their number from 1");
  }

 private:
  const OpenTable& table_;
  const std::string& file_;
  std::multimap<std::string, int> by_name_;
};

// Spreadsheets leave blank columns, and pandas writes its row numbers under no name.
bool is_unnamed(const std::string& name) {
  return name.empty() || name.starts_with("Unnamed: ");
}

Field default_label(const OpenTable& table, const std::string& file, const Finder& finder,
                    const std::vector<bool>& taken) {
  for (const char* name : {"label", "target", "class"}) {
    if (const std::optional<Field> field = finder.named(name)) return *field;
  }
  // Beside x, y is as likely to be a coordinate, so it counts only where a label usually stands.
  if (lower_case(table.names[0]) == "y" && !taken[0]) return finder.at(0);
  int last = table.form.width - 1;
  while (last > 0 && taken[last]) --last;
  if (table.form.has_header && !is_usual_label_name(lower_case(table.names[last]))) {
    log::warning(
        fmt::format("{}: taking the last column, {}, as the label; to choose, set `label` beside `path`",
                    file, in_quotes(table.names[last])));
  }
  return finder.at(last);
}

// With no header, the features that a job names are the columns left over, in order.
bool takes_features_by_place(const OpenTable& table, const SplitSource& source) {
  const auto is_number = [](const std::string& name) { return parse_integer(name).has_value(); };
  return !table.form.has_header && !source.features.empty() && !source.features_are_foreign &&
         std::ranges::none_of(source.features, is_number);
}

// Where the features go by their place, whether there are also labels to leave out.
bool has_spare_columns(const OpenTable& table, const SplitSource& source, const std::vector<bool>& taken) {
  if (!source.features.empty() && !takes_features_by_place(table, source)) return false;
  return std::ranges::count(taken, false) >
         (source.features.empty() ? element_count(source.shape) : std::ssize(source.features));
}

}  // namespace

std::optional<Field> column_named(const OpenTable& table, const std::string& file, const std::string& name) {
  return Finder(table, file).named(name);
}

Field stated_column(const OpenTable& table, const std::string& file, const std::string& name) {
  return Finder(table, file).stated(name);
}

void refuse_unnamed(const std::vector<Field>& features, const std::string& file) {
  for (const Field& field : features) {
    if (!is_unnamed(field.name)) continue;
    throw bad_input(fmt::format("{}: the job asks for column {}, which has no name", file, field.index + 1),
                    "if the job may read that column, give it a name in the header");
  }
}

Fields choose_fields(const OpenTable& table, const std::string& file, const SplitSource& source,
                     const Reading* earlier) {
  const Finder finder(table, file);
  const TableForm* earlier_form = earlier != nullptr && earlier->table ? &*earlier->table : nullptr;
  std::vector<bool> taken(table.form.width);
  const auto take = [&](const Field& field) {
    if (taken[field.index]) {
      throw bad_input(fmt::format("{}: column {} is given two uses", file, in_quotes(field.name)),
                      "list it only once among label, client, ignore and data.features");
    }
    taken[field.index] = true;
  };

  Fields fields;
  if (!source.client.empty()) {
    fields.client = finder.stated(source.client);
  } else if (earlier_form == nullptr) {
    fields.client = finder.named(source.usual_client);
  } else if (earlier->fields.client) {
    fields.client = finder.like(*earlier->fields.client, *earlier_form);
  }
  if (fields.client) take(*fields.client);
  std::vector<Field> ignored = finder.stated(source.ignore);
  for (const std::string& name : source.usual_ignored) {
    const std::optional<Field> field = table.form.has_header ? finder.named(name) : finder.stated(name);
    if (field && !taken[field->index]) ignored.push_back(*field);
  }
  std::ranges::for_each(ignored, take);
  const bool is_by_place = takes_features_by_place(table, source);
  if (!is_by_place) fields.features = finder.stated(source.features);
  if (source.features_are_foreign) refuse_unnamed(fields.features, file);
  if (fields.features.empty() && earlier_form != nullptr) {
    fields.features = finder.like(earlier->fields.features, *earlier_form);
  }
  std::ranges::for_each(fields.features, take);

  if (!source.ignores_labels || has_spare_columns(table, source, taken)) {
    fields.labels = finder.stated(source.labels);
    if (fields.labels.empty()) {
      fields.labels = earlier_form != nullptr ? finder.like(earlier->fields.labels, *earlier_form)
                                              : std::vector{default_label(table, file, finder, taken)};
    }
  }
  std::ranges::for_each(fields.labels, take);
  if (source.ignores_labels) fields.labels.clear();

  const bool takes_the_rest = fields.features.empty();
  for (const Field& field : ignored) fields.unused.push_back(field.name);
  for (int index = 0; index < table.form.width; ++index) {
    const std::string& name = table.names[index];
    if (taken[index]) continue;
    if (takes_the_rest && !is_unnamed(name)) {
      fields.features.push_back(finder.stated(name));
    } else {
      fields.unused.push_back(name.empty() ? fmt::format("{} (no name)", index + 1) : name);
    }
  }
  if (is_by_place && fields.features.size() != source.features.size())
    throw finder.absent(source.features[0]);
  for (size_t index = 0; is_by_place && index < fields.features.size(); ++index) {
    fields.features[index].name = source.features[index];
  }
  if (fields.features.empty()) {
    throw bad_input(fmt::format("{} has no columns left as features, with {} as the delimiter", file,
                                delimiter_name(table.form.delimiter)),
                    "check the file, and `delimiter` beside `path`");
  }
  return fields;
}

}  // namespace covey
