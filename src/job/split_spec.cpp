#include "job/split_spec.h"

#include "job/section.h"

namespace covey {
namespace {

using Kind = Document::Kind;

const Words kPathKeys{"split", "label", "client", "ignore", "header", "delimiter", "decimal", "dates"};

// A mark is given by its name, or as itself.
char parse_mark(const Section& split, const std::string& key, const Words& names, std::string_view marks) {
  if (!split.has(key)) return 0;
  std::string text = split.text(key);
  if (text.size() == 1 && marks.find(text[0]) != std::string_view::npos) return text[0];
  return marks[std::ranges::find(names, split.choice(key, names)) - names.begin()];
}

SplitSpec parse_paths(const Section& section, const std::string& key, const Path& folder) {
  SplitSpec spec;
  spec.is_list = section.has(key, Kind::List);
  spec.paths = spec.is_list ? section.paths(key, folder) : std::vector{section.path(key, folder)};
  return spec;
}

SplitSpec parse_long_form(const Section& split, const Path& folder) {
  for (const char* array : {"x", "y"}) {
    if (split.has(array)) {
      throw split.error(array, "cannot be given together with 'path'", "keep one of them");
    }
  }
  SplitSpec spec = parse_paths(split, "path", folder);
  std::ranges::copy_if(kPathKeys, std::back_inserter(spec.stated),
                       [&](const std::string& key) { return split.has(key); });
  if (split.has("split")) spec.split = split.text("split");
  if (split.has("label")) spec.labels = split.texts("label");
  if (split.has("client")) spec.client = split.text("client");
  if (split.has("ignore")) spec.ignore = split.texts("ignore");
  if (split.has("header")) spec.header = split.boolean("header", true);
  spec.delimiter = parse_mark(split, "delimiter", {"comma", "semicolon", "tab", "space", "bar"}, ",;\t |");
  spec.decimal = parse_mark(split, "decimal", {"point", "comma"}, ".,");
  if (split.has("dates")) spec.dates = split.choice("dates", {"day_first", "month_first"});
  return spec;
}

}  // namespace

std::optional<SplitSpec> parse_split(const Section& data, const std::string& key, const Path& folder) {
  if (!data.has(key)) return std::nullopt;
  if (!data.has(key, Kind::Map)) return parse_paths(data, key, folder);
  Words keys{"x", "y", "path"};
  keys.insert(keys.end(), kPathKeys.begin(), kPathKeys.end());
  const Section split = data.section(key, keys);
  if (split.has("path")) return parse_long_form(split, folder);
  for (const std::string& other : kPathKeys) {
    if (other != "client" && split.has(other)) {
      throw split.error(other, "is only for data named by 'path'", "add path, or remove this key");
    }
  }
  SplitSpec spec;
  spec.x = split.path("x", folder);
  spec.y = split.path("y", folder);
  if (split.has("client")) spec.client_ids = split.path("client", folder);
  return spec;
}

}  // namespace covey
