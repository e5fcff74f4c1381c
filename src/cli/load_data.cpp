#include "cli/load_data.h"

#include <algorithm>

#include "base/error.h"
#include "base/log.h"
#include "base/text.h"
#include "base/units.h"
#include "data/partition.h"
#include "data/scaling.h"
#include "data/suspicions.h"
#include "data/synthetic.h"

namespace covey {
namespace {

Dataset generate(const DataSpec& spec, const SyntheticSpec& synthetic, uint64_t seed) {
  if ((!spec.shape.empty() && spec.shape != synthetic.shape) ||
      (spec.classes != 0 && spec.classes != synthetic.classes)) {
    throw bad_input("data.shape or data.classes differs from that of data.synthetic",
                    "state them only under data.synthetic");
  }
  const RandomKey key = seed_key(seed, "synthetic");
  const int count = synthetic.clients * synthetic.examples;
  Dataset dataset;
  dataset.shape = synthetic.shape;
  dataset.classes = synthetic.classes;
  dataset.class_names = spec.class_names;
  dataset.train = synthesize(dataset.shape, dataset.classes, count, key, derive(key, "train"));
  dataset.test = synthesize(dataset.shape, dataset.classes, synthetic.test, key, derive(key, "test"));
  std::vector<int32_t> owners(count);
  for (int example = 0; example < count; ++example) owners[example] = example / synthetic.examples;
  dataset.clients = Clients(owners, synthetic.clients);
  derive_targets(target_kind(spec), dataset);
  return dataset;
}

Clients partition(const PartitionSpec& spec, const Dataset& dataset, uint64_t seed) {
  if (spec.kind != "iid" && dataset.classes == 0) {
    throw bad_input(
        fmt::format("data.partition: '{}' deals examples by class, and these targets are not classes",
                    spec.kind),
        "set kind: iid, or name each example's client in the data");
  }
  const std::vector<int32_t>& labels = dataset.train.labels;
  const RandomKey key = seed_key(seed, "partition");
  if (spec.kind == "dirichlet") return partition_dirichlet(labels, spec.clients, spec.alpha, key);
  if (spec.kind == "shards") return partition_shards(labels, spec.clients, spec.shards, key);
  return partition_iid(static_cast<int>(labels.size()), spec.clients, key);
}

std::vector<float> for_each_channel(const std::vector<float>& values, const Shape& shape, const char* key) {
  if (values.size() == 1) return std::vector<float>(shape[0], values[0]);
  if (std::ssize(values) == shape[0]) return values;
  throw bad_input(fmt::format("data.{}: found {} values, but examples of shape {} have {}", key,
                              values.size(), to_string(shape), format_count(shape[0], "channel")),
                  "give one number, or one for each channel; a signal's data.shape is [channels, 1, length]");
}

Document list_of(const std::vector<float>& numbers) {
  std::vector<std::string> texts;
  texts.reserve(numbers.size());
  for (const float number : numbers) texts.push_back(fmt::format("{}", number));
  return Document::list(texts);
}

}  // namespace

void record_data(const DataSpec& spec, const LoadedData& loaded, Document& resolved) {
  const Dataset& dataset = loaded.dataset;
  if (!dataset.partition.empty()) {
    resolved.set("data.partition.kind", Document::scalar(dataset.partition));
    resolved.set("data.partition.clients", Document::scalar(std::to_string(dataset.clients.count())));
  }
  if (!dataset.class_names.empty()) resolved.set("data.classes", Document::list(dataset.class_names));
  if (spec.learns_scaling) {
    resolved.set("data.mean", list_of(dataset.mean));
    resolved.set("data.std", list_of(dataset.deviation));
  }
  if (!loaded.train || !loaded.train->table) return;
  if (spec.missing == "mean" || spec.missing == "median") {
    resolved.set("data.missing", list_of(loaded.train->fill_values));
  }
  // Names are of no use to a table without a header.
  const bool all_have_headers =
      !loaded.train->lacks_a_header && !(loaded.test && loaded.test->lacks_a_header);
  if (!spec.features.empty() || !all_have_headers) return;
  std::vector<std::string> names;
  names.reserve(loaded.train->fields.features.size());
  for (const Field& field : loaded.train->fields.features) names.push_back(field.name);
  // A name that is not UTF-8 cannot be written as YAML.
  if (printable(join(names)) == join(names)) resolved.set("data.features", Document::list(names));
}

void partition_data(const DataSpec& spec, uint64_t seed, Dataset& dataset) {
  const PartitionSpec chosen = spec.partition.value_or(PartitionSpec());
  dataset.clients = partition(chosen, dataset, seed);
  dataset.partition = chosen.kind;
}

LoadedData load_data_with_readings(const DataSpec& spec, uint64_t seed) {
  LoadedData loaded = spec.synthetic ? LoadedData{generate(spec, *spec.synthetic, seed)} : read_splits(spec);
  Dataset& dataset = loaded.dataset;
  if (spec.train && dataset.clients.count() == 0) partition_data(spec, seed, dataset);
  dataset.mean = for_each_channel(spec.mean, dataset.shape, "mean");
  dataset.deviation = for_each_channel(spec.deviation, dataset.shape, "std");
  if (spec.learns_scaling) learn_scaling(dataset);
  for (const std::string& suspicion : suspicions(dataset)) log::warning(suspicion);
  return loaded;
}

Dataset load_data(const DataSpec& spec, uint64_t seed) {
  return load_data_with_readings(spec, seed).dataset;
}

}  // namespace covey
