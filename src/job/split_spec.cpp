#include "job/split_spec.h"

#include <algorithm>

#include "job/section.h"

namespace covey {
namespace {

using Kind = Document::Kind;

// Those that say how the files under `path` are read.
Words format_keys(const Section& split) {
  Words keys = split.keys();
  std::erase_if(keys, [](const std::string& key) { return key == "x" || key == "y" || key == "path"; });
  return keys;
}

// A mark is given by its name, or as itself. Its row has the names, and then the marks in the same order.
char parse_mark(const Section& split, const std::string& key) {
  if (!split.has(key)) return 0;
  const Words& names = split.row(key).type.at(0).choices;
  const Words& marks = split.row(key).type.at(1).choices;
  if (const std::string text = split.text(key); std::ranges::count(marks, text) > 0) return text[0];
  return marks.at(std::ranges::find(names, split.choice(key)) - names.begin())[0];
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
  std::ranges::copy_if(format_keys(split), std::back_inserter(spec.stated),
                       [&](const std::string& key) { return split.has(key); });
  if (split.has("split")) spec.split = split.text("split");
  if (split.has("label")) spec.labels = split.texts("label");
  if (split.has("client")) spec.client = split.text("client");
  if (split.has("ignore")) spec.ignore = split.texts("ignore");
  if (split.has("header")) spec.header = split.boolean("header");
  spec.delimiter = parse_mark(split, "delimiter");
  spec.decimal = parse_mark(split, "decimal");
  if (split.has("dates")) spec.dates = split.choice("dates");
  if (split.has("sheet")) spec.sheet = split.text("sheet");
  if (split.has("image")) spec.images = split.texts("image");
  if (split.has("mask")) spec.mask = split.text("mask");
  if (split.has("folder")) spec.image_folder = split.path("folder", folder);
  return spec;
}

}  // namespace

std::optional<SplitSpec> parse_split(const Section& data, const std::string& key, const Path& folder) {
  if (!data.has(key)) return std::nullopt;
  if (!data.has(key, Kind::Map)) return parse_paths(data, key, folder);
  const Section split = data.section(key);
  if (split.has("path")) return parse_long_form(split, folder);
  for (const std::string& other : format_keys(split)) {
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
