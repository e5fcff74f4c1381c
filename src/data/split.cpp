#include "data/split.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "base/units.h"
#include "data/formats/formats.h"
#include "data/recognise.h"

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

}  // namespace

Split read_split(const Path& x, const Path& y, const Path& client) {
  return checked(read_array_files(x, y, client));
}

Split read_split(const SplitSource& source) {
  const auto [format, files] = recognise(source);
  for (const std::string& key : source.stated) {
    if (std::ranges::count(format->keys, key) > 0) continue;
    throw bad_input(fmt::format("data.{}.{} has no meaning for {}, whose format is '{}'", source.role, key,
                                printable(source.paths[0].string()), format->name),
                    "remove it; docs/data.md lists the keys of each format");
  }
  Split split = format->read(files, source);
  split.reading.format = format->name;
  return checked(std::move(split));
}

}  // namespace covey
