#include "fuzz/readers.h"

#include "data/idx.h"
#include "data/split.h"
#include "data/targets.h"
#include "fuzz/exports.h"
#include "tensor/npy.h"
#include "tensor/weights_file.h"

namespace covey::testing {
namespace {

// Goes on as far as a job would, since a reader's mistake may show only in the use of what it returns.
void read_as_data(const Path& path, SplitSource source = {}) {
  source.paths = {path};
  Split split = read_split(source);
  Dataset dataset;
  const InputForm form = resolve_form(split.x, {{}, split.layout}, "");
  dataset.train = to_examples(std::move(split.x), form);
  TargetReader({TargetKind::Class, 1000, {}, {}}, dataset).read(std::move(split.y), dataset.train);
  if (split.client) dataset.clients = group_by_id(*split.client);
}

void read_as_image_folder(const Path& file) {
  SplitSource source;
  source.shape = {3, 4, 4};
  source.shape_is_stated = true;
  read_as_data(file.parent_path().parent_path(), source);
}

void read_as_table(const Path& file) {
  SplitSource source;
  source.missing.kind = MissingRule::Kind::Median;
  read_as_data(file, source);
}

void use(const Array& array) {
  array.type.is_text() ? static_cast<void>(texts_of(array)) : static_cast<void>(array.as<double>());
}

}  // namespace

std::vector<FuzzedReader> fuzzed_readers() {
  const auto data = [](const Path& file) { read_as_data(file); };
  return {
      {"idx", [](const Path& file) { use(read_idx(*open_file(file))); }},
      {"npy", [](const Path& file) { use(read_npy(*open_file(file))); }},
      {"npz", data},
      {"safetensors", [](const Path& file) { read_weights(file); }},
      {"tff", data},
      {"leaf", data},
      {"cifar", data},
      {"images", read_as_image_folder},
      {"table", read_as_table},
      {"pt2", import_and_train, "../../models", ".pt2", mutated_export},
  };
}

}  // namespace covey::testing
