#include "data/split.h"

#include <algorithm>

#include "base/error.h"
#include "base/units.h"
#include "data/idx.h"
#include "tensor/npy.h"
#include "tensor/npz.h"

namespace covey {
namespace {

// The file's first four bytes, after any gzip. Refuses a pickle.
std::string start_of(const Path& path) {
  std::string start = open_file(path)->read_header(4);
  if (start[0] == '\x80') {
    throw bad_input(
        fmt::format("{} holds pickled Python objects, which can run code when loaded", path.string()),
        "load it in Python, and save plain arrays with numpy.save");
  }
  return start;
}

Error not_an_archive(const Path& path) {
  const std::string start = std::filesystem::is_directory(path) ? "dir/" : start_of(path);
  if (kNpyMagic.starts_with(start) || is_idx(start)) {
    return bad_input(
        fmt::format("{} holds a single array, and a split needs inputs and labels", path.string()),
        "name a file for each, as in train: {x: images.npy, y: labels.npy}");
  }
  if (start.starts_with("PK")) {
    return bad_input(fmt::format("{} is a gzipped archive", path.string()), "unpack it with gunzip");
  }
  return bad_input(
      fmt::format("{} is not an .npz archive; reading folders, SQLite and CSV is not built yet in this "
                  "version of Covey",
                  path.string()),
      "save it with numpy.savez(path, x=..., y=...), or name IDX or .npy files as {x: ..., y: ...}");
}

Array read_array_file(const Path& path) {
  const std::string start = start_of(path);
  if (kNpyMagic.starts_with(start)) return read_npy(*open_file(path));
  if (is_idx(start)) return read_idx(*open_file(path));
  throw bad_input(fmt::format("{} is not an IDX or .npy file, plain or gzipped", path.string()),
                  is_zip(path) ? "give an .npz archive as the whole split, as in train: data.npz"
                               : "save the array with numpy.save");
}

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
  Split split{read_array_file(x), {read_array_file(y)}, std::nullopt};
  if (!client.empty()) split.client = Column{read_array_file(client)};
  return checked(std::move(split));
}

Split read_split(const Path& archive) {
  if (std::filesystem::is_directory(archive) || !is_zip(archive)) throw not_an_archive(archive);
  NpzFile file(archive);
  Split split{file.read("x"), {file.read("y")}, std::nullopt};
  if (file.has("client")) split.client = Column{file.read("client")};
  std::ranges::copy_if(file.names(), std::back_inserter(split.unused_arrays), [](const std::string& name) {
    return name != "x" && name != "y" && name != "client";
  });
  return checked(std::move(split));
}

}  // namespace covey
