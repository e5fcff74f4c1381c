#include "base/error.h"
#include "data/formats/array_names.h"
#include "data/formats/formats.h"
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
std::map<std::string, Array> read_named(NpzFile& file, const ArrayNames& names, int64_t count) {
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

Split read_npz(const FileSet& files, const SplitSource& source) {
  NpzFile file(files.paths[0]);
  const ArrayNames names(files.paths[0], file.names(), source);
  Split split{file.read(names.x), {}, std::nullopt};
  const int64_t count = split.x.shape.empty() ? 1 : split.x.shape[0];
  split.has_labels = !names.y.empty();
  split.y = {split.has_labels ? file.read(names.y)
                              : Array{split.x.origin,
                                      kUint8,
                                      {count},
                                      std::vector<std::byte>(element_count(split.x.shape) > 0 ? count : 0)}};
  split.x_key = names.x_key;
  if (source.takes_named_arrays) split.named = read_named(file, names, count);
  if (!names.client.empty()) split.client = Column{file.read(names.client)};
  split.reading.fields.unused = names.unused;
  return split;
}

}  // namespace covey
