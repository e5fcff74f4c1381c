#include "data/split.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/text.h"
#include "base/units.h"
#include "data/folders.h"
#include "data/formats/formats.h"
#include "data/formats/masked_folders.h"
#include "data/gather.h"
#include "data/recognise.h"
#include "data/text/tokens.h"

namespace covey {
namespace {

void require_length(const Array& column, const Array& x) {
  if (column.shape.empty() || column.shape[0] != x.shape[0]) {
    throw bad_input(fmt::format("lengths differ: {} has {} examples, but {} has {}", x.origin, x.shape[0],
                                column.origin, column.shape.empty() ? 1 : column.shape[0]),
                    "check that both belong to the same split");
  }
}

Split checked(Split split) {
  const Array& x = split.x;
  if (x.shape.empty() || element_count(x.shape) == 0 || x.shape[0] > INT32_MAX) {
    throw bad_input(fmt::format("{} has shape {}, expected from 1 to {}", x.origin, to_string(x.shape),
                                format_count(INT32_MAX, "example")),
                    "save an array whose first axis runs over the examples");
  }
  require_length(split.y, x);
  if (!split.client) return split;
  require_length(*split.client, x);
  if (element_count(split.client->shape) != x.shape[0]) {
    throw bad_input(fmt::format("{} has shape {}, expected one value for each example", split.client->origin,
                                to_string(split.client->shape)),
                    "save one id for each example");
  }
  return split;
}

// A user's loss sees the labels' type and axes, which only a file of arrays states.
void settle_label_type(Column& y) {
  if (y.type != kFloat64 || y.shape.empty() || element_count(y.shape) != y.shape[0]) return;
  y.shape.resize(1);
  const std::vector<double> values = y.as<double>();
  const auto is_whole = [](double value) { return std::abs(value) < 0x1p24 && value == std::trunc(value); };
  if (!std::ranges::all_of(values, is_whole)) return;
  y.type = kInt64;
  y.bytes.clear();
  for (const double value : values) append(y, static_cast<int64_t>(value));
}

Split read_as_text(const Format& format, const FileSet& files, const SplitSource& source) {
  const std::string origin = printable(source.paths[0].string());
  if (format.read_texts == nullptr) {
    throw bad_input(
        fmt::format("data.text has no meaning for {}, whose format is '{}'", origin, format.name),
        "remove it; or give tables, LEAF or TFF files, or plain files, in a list or as a pattern");
  }
  Texts texts = format.read_texts(files, source);
  if (texts.reading.format.empty()) texts.reading.format = format.name;
  texts.reading.files = std::ssize(files.paths);
  return to_tokens(std::move(texts), source.text.value(), origin);
}

}  // namespace

Split read_split(const Path& x, const Path& y, const Path& client, SplitSource source) {
  if (!is_folder(x)) return checked(read_array_files(x, y, client));
  if (!client.empty())
    throw bad_input("folders under x and y have no file of clients",
                    "list the images, masks and clients in a table");
  source.paths = {x};
  return checked(read_folder_pairs({{x, y, ""}}, source));
}

Split read_split(const SplitSource& source) {
  const auto [format, files] = recognise(source);
  for (const std::string& key : source.stated) {
    if (std::ranges::count(format->keys, key) > 0 || (key == "split" && names_function(source.paths[0])))
      continue;
    throw bad_input(fmt::format("data.{}.{} has no meaning for {}, whose format is '{}'", source.role, key,
                                printable(source.paths[0].string()), format->name),
                    "remove it; docs/data.md lists the keys of each format");
  }
  Split split = source.text ? read_as_text(*format, files, source) : format->read(files, source);
  if (split.reading.format.empty()) split.reading.format = format->name;
  if (source.has_own_loss && !holds_arrays(split.reading)) settle_label_type(split.y);
  return checked(std::move(split));
}

}  // namespace covey
