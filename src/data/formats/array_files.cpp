#include "base/error.h"
#include "base/text.h"
#include "data/formats/array_names.h"
#include "data/formats/array_set.h"
#include "data/idx.h"
#include "data/recognise.h"
#include "tensor/npy.h"
#include "tensor/npz.h"

namespace covey {
namespace {

Array read_array_file(const Path& path) {
  const std::string start = open_file(path)->read_header(4);
  refuse_pickle(path, start);
  if (kNpyMagic.starts_with(start)) return read_npy(*open_file(path));
  if (is_idx(start)) return read_idx(*open_file(path));
  throw bad_input(fmt::format("{} is not an IDX or .npy file, plain or gzipped", path.string()),
                  start.starts_with("PK") ? "give an .npz archive as the whole split, as in train: data.npz"
                                          : "save the array with numpy.save");
}

// Those of numbers, with a row for each example. An archive may hold any others, such as pickled notes.
std::map<std::string, Array> read_named(const ArraySet& file, const ArrayNames& names, int64_t count) {
  std::map<std::string, Array> named;
  for (const auto& [key, name] : names.by_key) {
    try {
      Array array = file.read(name);
      if (!array.type.is_text() && !array.bytes.empty() && !array.shape.empty() && array.shape[0] == count)
        named[key] = std::move(array);
    } catch (const Error&) {
      continue;
    }
  }
  return named;
}

}  // namespace

Split read_array_files(const Path& x, const Path& y, const Path& client) {
  Split split{read_array_file(x), {read_array_file(y)}, std::nullopt, {"arrays", client.empty() ? 2 : 3}};
  if (!client.empty()) split.client = Column{read_array_file(client)};
  return split;
}

Split read_array_set(const ArraySet& file, const SplitSource& source) {
  const ArrayNames names(file.origin, file.names, source);
  Split split{file.read(names.x), {}, std::nullopt};
  const int64_t count = split.x.shape.empty() ? 1 : split.x.shape[0];
  split.has_labels = !names.y.empty();
  split.y = {
      split.has_labels
          ? file.read(names.y)
          : Array{split.x.origin, kUint8, {count}, LargeBytes(element_count(split.x.shape) > 0 ? count : 0)}};
  split.x_key = names.x_key;
  if (source.takes_named_arrays) split.named = read_named(file, names, count);
  if (!names.client.empty()) split.client = Column{file.read(names.client)};
  split.reading.fields.unused = names.unused;
  if (names.is_y_chosen) split.reading.fields.labels = {{names.y}};
  if (names.is_client_chosen) split.reading.fields.client = {names.client};
  split.spellings = names.by_key;
  split.spellings[names.x_key] = names.x;
  return split;
}

Split read_npz(const FileSet& files, const SplitSource& source) {
  NpzFile file(files.paths[0]);
  return read_array_set(
      {files.paths[0], file.names(), [&](const std::string& name) { return file.read(name); }}, source);
}

Split read_converted_arrays(const FileSet& files, const SplitSource& source) {
  const Path& folder = files.content_of(files.paths[0]);
  const auto lines_of = [&](const std::string& name) {
    std::vector<std::string> lines = split(read_file(folder / name), '\n');
    std::erase(lines, "");
    return lines;
  };
  ArraySet arrays{source.paths[0], lines_of("names.txt"), {}};
  const auto number_of = [&](const std::string& name) {
    return std::ranges::find(arrays.names, name) - arrays.names.begin();
  };
  arrays.read = [&](const std::string& name) {
    Array array = read_npy(*open_file(folder / fmt::format("{}.npy", number_of(name))));
    array.origin = fmt::format("{} (array {})", printable(arrays.origin.string()), in_quotes(name));
    return array;
  };
  Split result = read_array_set(arrays, source);
  const std::string classes =
      fmt::format("{}-classes.txt", number_of(ArrayNames(arrays.origin, arrays.names, source).y));
  if (std::filesystem::exists(folder / classes)) result.class_names = lines_of(classes);
  return result;
}

}  // namespace covey
