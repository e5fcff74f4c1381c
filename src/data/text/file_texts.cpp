#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "base/unicode.h"
#include "base/units.h"
#include "data/folders.h"
#include "data/table/fields.h"
#include "data/table/form.h"
#include "data/text/texts.h"

namespace covey {
namespace {

using Words = std::vector<std::string>;

// The stated name must be there. Otherwise it is the first of the usual ones that is, if any.
std::optional<Field> first_column_named(const OpenTable& table, const std::string& file, const Words& stated,
                                        const Words& usual) {
  for (const std::string& name : stated.empty() ? usual : stated) {
    const auto found = std::ranges::find(table.names, folded(name), folded);
    if (found != table.names.end()) return Field{*found, static_cast<int>(found - table.names.begin())};
  }
  if (stated.empty()) return std::nullopt;
  throw bad_input(fmt::format("{} has no column {}; its header has {}", file, in_quotes(stated[0]),
                              first_few(table.names)),
                  "name the text's column under data.features, and any `label` or `client` beside `path`; "
                  "and quote texts that hold the delimiter");
}

// The name may be a server's choice.
void require_readable(const Fields& fields, const std::string& file, const SplitSource& source) {
  const Field& text = fields.features[0];
  const auto is_it = [&](const std::string& name) {
    return folded(name) == folded(text.name) || name == std::to_string(text.index + 1);
  };
  if (std::ranges::any_of(source.ignore, is_it) || std::ranges::any_of(source.usual_ignored, is_it) ||
      (fields.client && is_it(fields.client->name)) ||
      (!fields.labels.empty() && is_it(fields.labels[0].name))) {
    throw bad_input(
        fmt::format("{}: column {} is asked for as the text, and is ignored, the label or the client", file,
                    in_quotes(text.name)),
        "name another under data.features");
  }
  if (source.features_are_foreign) refuse_unnamed(fields.features, file);
}

// Returns whether a column names the clients.
bool add_rows(const TableText& file, SplitSource source, Texts& texts) {
  if (source.features.size() > 1 || source.labels.size() > 1) {
    throw bad_input("data.text reads one column of text, and at most one of labels",
                    "name one under data.features, and one under `label`");
  }
  // Nothing else tells a header from a row of texts.
  source.header = source.header.value_or(true);
  OpenTable table = open_table(file, source);
  Fields& fields = texts.reading.fields;
  if (source.labels.empty() && source.training != nullptr && !source.training->fields.labels.empty()) {
    source.labels = {source.training->fields.labels[0].name};
  }
  fields.features = {
      first_column_named(table, file.name, source.features.empty() ? Words{"text"} : source.features, {})
          .value()};
  const std::optional<Field> label =
      first_column_named(table, file.name, source.labels, {"label", "target", "class"});
  fields.labels = label ? std::vector{*label} : std::vector<Field>();
  fields.client = first_column_named(table, file.name, source.client.empty() ? Words() : Words{source.client},
                                     {source.usual_client});
  require_readable(fields, file.name, source);
  for (TableRow row; table.rows.next(row);) {
    while (std::ssize(row.cells) > table.form.width && row.cells.back().empty()) row.cells.pop_back();
    if (std::ssize(row.cells) != table.form.width) {
      throw bad_input(fmt::format("{}:{}: the row has {}, but the header has {}", file.name, row.line,
                                  format_count(std::ssize(row.cells), "cell"), table.form.width),
                      "quote texts that hold the delimiter");
    }
    texts.inputs.push_back(row.cells[fields.features[0].index]);
    for (const auto& [field, list] : {std::pair(label, &texts.labels), {fields.client, &texts.clients}}) {
      if (!field || !list->emplace_back(row.cells[field->index]).empty()) continue;
      throw bad_input(
          fmt::format("{}:{}: column {} has no value", file.name, row.line, in_quotes(field->name)),
          "remove such rows");
    }
  }
  return fields.client.has_value();
}

void add_paragraphs(const TableText& file, Texts& texts) {
  bool goes_on = false;
  for (std::string& line : split(file.text, '\n')) {
    if (line.ends_with('\r')) line.pop_back();
    const bool is_blank = line.find_first_not_of(" \t\f") == std::string::npos;
    if (!is_blank && goes_on) texts.inputs.back() += '\n' + line;
    if (!is_blank && !goes_on) texts.inputs.push_back(line);
    goes_on = !is_blank;
  }
}

}  // namespace

Texts read_file_texts(const FileSet& files, const SplitSource& source) {
  Texts texts;
  const Words clients = files.is_collection && source.client.empty() ? client_names(files.paths) : Words();
  for (size_t index = 0; index < files.paths.size(); ++index) {
    const TableText file = read_table_text(files.paths[index], files.content_of(files.paths[index]));
    const bool is_table = file.kind != TableText::Kind::Text ||
                          has_extension(files.paths[index], {".csv", ".tsv", ".tab"}) ||
                          !source.stated.empty() || !source.features.empty() || !source.ignore.empty() ||
                          (source.features_are_foreign && width_as_table(files.paths[index]) > 0);
    if (!is_table) add_paragraphs(file, texts);
    const bool names_clients = is_table && add_rows(file, source, texts);
    if (!names_clients && !clients.empty()) texts.clients.resize(texts.inputs.size(), clients[index]);
    texts.reading.format = is_table ? "table" : "text";
  }
  return texts;
}

}  // namespace covey
