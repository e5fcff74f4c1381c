#include "data/table/collector.h"

#include <algorithm>
#include <cmath>

#include "base/log.h"
#include "base/text.h"
#include "base/unicode.h"
#include "base/units.h"
#include "data/table/fields.h"
#include "data/table/inputs_of_columns.h"

namespace covey {

using Rule = MissingRule::Kind;

TableCollector::TableCollector(const SplitSource& source)
    : source_(source),
      class_names_(source.class_names.begin(), source.class_names.end()),
      clients_(printable(source.paths[0].string())),
      text_labels_(printable(source.paths[0].string())) {
  for (const std::string& name : source.class_names) {
    if (const std::optional<double> number = parse_number(name)) numbered_classes_.try_emplace(*number, name);
  }
  split_.x = {printable(source.paths[0].string()), kFloat32, {}, {}};
  split_.y = {{split_.x.origin, kFloat64, {}, {}}};
}

void TableCollector::read(const TableText& table, const std::string& client) {
  OpenTable open = open_table(table, source_);
  Reading& reading = split_.reading;
  fields_ = choose_fields(open, table.name, source_, reading.table ? &reading : source_.training);
  style_ = source_.decimal != 0 && table.kind == TableText::Kind::Text
               ? NumberStyle{source_.decimal, true}
               : find_number_style(table, open, fields_);
  form_ = open.form;
  form_.decimal = style_.decimal;
  if (!reading.table) {
    reading.table = form_;
    reading.fields = fields_;
    make_columns();
  } else if (fields_.client.has_value() != reading.fields.client.has_value()) {
    throw bad_input(fmt::format("{} has no column for the client, unlike {}", table.name, files_[0]),
                    "give every table the same columns");
  }
  if (!files_.empty() && source_.features.empty() && fields_.unused.size() > reading.fields.unused.size()) {
    log::warning(fmt::format("{} has columns that {} lacks; these are not used: {}", table.name, files_[0],
                             first_few(fields_.unused)));
  }
  files_.push_back(table.name);
  if (!form_.has_header) reading.lacks_a_header = true;

  look_over(open.rows);
  const size_t before = places_.size();
  while (open.rows.next(row_)) {
    check_width();
    if (!is_complete()) {
      ++reading.dropped;
      continue;
    }
    add_features();
    for (const Field& field : fields_.labels) add_label(field);
    if (fields_.client || !client.empty()) clients_.add(fields_.client ? cell(*fields_.client) : client);
    places_.push_back({static_cast<int32_t>(files_.size()) - 1, row_.line});
  }
  file_rows_.push_back(static_cast<int64_t>(places_.size() - before));
  if (places_.size() == before && !client.empty()) {
    log::warning(fmt::format("{} has no complete row of data, and is left out", table.name));
  }
}

void TableCollector::make_columns() {
  const Reading* training =
      source_.training != nullptr && source_.training->table ? source_.training : nullptr;
  const Categories& known = training != nullptr ? training->categories : source_.categories;
  std::map<std::string, const std::vector<std::string>*> unused;
  for (const auto& [name, values] : known) unused[folded(name)] = &values;
  for (size_t index = 0; index < fields_.features.size(); ++index) {
    const std::string& name = fields_.features[index].name;
    const auto found =
        unused.extract(folded(training != nullptr ? training->fields.features.at(index).name : name));
    columns_.emplace_back(name, found ? found.mapped() : nullptr, source_.training == nullptr);
  }
  if (unused.empty()) return;
  throw bad_input(fmt::format("data.categories names {}, which is not an input column of {}",
                              in_quotes(unused.begin()->first), split_.x.origin),
                  "correct the name, or remove it");
}

// What a cell means can depend on those below it.
void TableCollector::look_over(TableRows rows) {
  if (fields_.labels.empty()) has_numbered_labels_ = false;
  for (FeatureColumn& column : columns_) column.begin_table(style_, source_.dates);
  for (bool goes_on = true; goes_on && rows.next(row_) && std::ssize(row_.cells) >= form_.width;) {
    if (!has_numbered_labels_ && !is_missing_number(cell(fields_.labels[0]))) {
      has_numbered_labels_ = fields_.labels.size() > 1 || number_in(cell(fields_.labels[0]), style_);
    }
    goes_on = !has_numbered_labels_;
    for (size_t index = 0; index < columns_.size(); ++index) {
      if (!columns_[index].wants_look()) continue;
      columns_[index].look_at(cell(fields_.features[index]));
      goes_on = true;
    }
  }
}

Error TableCollector::fault(const Field& field, const std::string& problem, const std::string& hint) const {
  return bad_input(
      fmt::format("{}:{}: column {} {}", files_.back(), row_.line, in_quotes(field.name), problem), hint);
}

void TableCollector::check_width() const {
  const std::vector<std::string>& cells = row_.cells;
  if (std::ssize(cells) >= form_.width && std::all_of(cells.begin() + form_.width, cells.end(),
                                                      [](const std::string& text) { return text.empty(); })) {
    return;
  }
  throw bad_input(
      fmt::format("{}:{}: the row has {}, but the {} has {} (with {} as the delimiter)", files_.back(),
                  row_.line, format_count(std::ssize(cells), "cell"),
                  form_.has_header ? "header" : "first row", form_.width, delimiter_name(form_.delimiter)),
      "remove any notes or totals, quote cells that hold the delimiter, and check that the file is whole");
}

bool TableCollector::lacks_label(const Field& field) const {
  return (has_numbered_labels_ == true ? is_missing_number : is_missing)(cell(field)) &&
         !class_names_.contains(cell(field));
}

// False for a row that is to be dropped. Throws if a value is missing and the job has no rule for it.
bool TableCollector::is_complete() const {
  const Rule rule = source_.missing.kind;
  const auto label =
      std::ranges::find_if(fields_.labels, [&](const Field& field) { return lacks_label(field); });
  const Field* essential = label != fields_.labels.end() ? &*label : nullptr;
  // NA is a likelier name of a region than a mark for a missing client.
  if (fields_.client && (cell(*fields_.client).empty() || cell(*fields_.client) == "?")) {
    essential = &*fields_.client;
  }
  if (essential != nullptr) {
    if (rule == Rule::Drop) return false;
    throw fault(*essential,
                fmt::format("has no value ({}), and a label or a client cannot be filled in",
                            in_quotes(cell(*essential))),
                "remove such rows, or set data.missing: drop");
  }
  if (rule != Rule::Drop && rule != Rule::Refuse) return true;
  for (size_t index = 0; index < columns_.size(); ++index) {
    const Field& feature = fields_.features[index];
    if (!columns_[index].lacks(cell(feature))) continue;
    if (rule == Rule::Drop) return false;
    throw fault(feature, fmt::format("has no value ({})", in_quotes(cell(feature))),
                "set data.missing to drop, mean, median, or a number to fill in");
  }
  return true;
}

void TableCollector::add_features() {
  auto* target = reinterpret_cast<float*>(extend(split_.x, columns_.size() * sizeof(float)));
  const FeatureColumn::Place place = [&] { return fmt::format("{}:{}", files_.back(), row_.line); };
  for (size_t index = 0; index < columns_.size(); ++index) {
    target[index] = columns_[index].value_of(cell(fields_.features[index]), place);
  }
}

void TableCollector::add_label(const Field& field) {
  const std::string& text = cell(field);
  if (fields_.labels.size() > 1) {
    const std::optional<double> value = value_in(text, style_);
    if (!value) {
      throw fault(field, fmt::format("has {}, expected a number", in_quotes(text)),
                  "several labels must all be numbers, written alike");
    }
    return append(split_.y, *value);
  }
  const std::optional<double> number = class_names_.contains(text) ? std::nullopt : number_in(text, style_);
  // Where the classes are named by numbers, 1.0 is the class named 1, and never the one in second place.
  const auto named = number ? numbered_classes_.find(*number) : numbered_classes_.end();
  const bool is_number = number && numbered_classes_.empty();
  if (places_.empty()) first_label_ = text;
  if (is_number ? text_labels_.size() > 0 : !split_.y.bytes.empty()) {
    throw fault(field,
                fmt::format("has the label {} after {}, and only one of them is {}", in_quotes(text),
                            in_quotes(first_label_), class_names_.empty() ? "a number" : "a known class"),
                "correct it, or list every class, in order, under data.classes");
  }
  if (is_number) return append(split_.y, number.value_or(0));
  text_labels_.add(named != numbered_classes_.end() ? named->second : text);
}

Split TableCollector::finish() && {
  Reading& reading = split_.reading;
  const int64_t count = std::ssize(places_);
  if (count == 0) {
    throw bad_input(
        fmt::format("{} has no {}rows of data", split_.x.origin, reading.dropped > 0 ? "complete " : ""),
        reading.dropped > 0
            ? "fill in missing values with data.missing: median, or leave out their columns with `ignore`"
            : "check that this is the file you meant");
  }
  reading.files = std::ssize(files_);
  split_.x.shape = {count, std::ssize(reading.fields.features)};
  make_inputs(split_.x, std::move(columns_), file_rows_, source_, reading);
  split_.y.shape = {count, std::ssize(reading.fields.labels)};
  if (text_labels_.size() > 0) split_.y = text_labels_.as_text();
  split_.y.origin = reading.fields.labels.size() == 1 ? "column " + in_quotes(reading.fields.labels[0].name)
                                                      : "the list of labels";
  split_.y.origin += " of " + split_.x.origin;
  split_.y.locate = [files = std::move(files_), places = std::move(places_)](int64_t example) {
    return fmt::format("{}:{}", files[places[example].file], places[example].line);
  };
  if (clients_.size() > 0) {
    clients_.merge_spellings();
    split_.client = clients_.as_ids();
  }
  return std::move(split_);
}

}  // namespace covey
