#include "cli/load_data.h"

#include <algorithm>

#include "base/error.h"
#include "base/log.h"
#include "base/text.h"
#include "base/units.h"
#include "data/columns.h"
#include "data/inputs.h"
#include "data/partition.h"
#include "data/split.h"
#include "data/suspicions.h"
#include "data/synthetic.h"
#include "data/targets.h"

namespace covey {
namespace {

Loss loss_of(const DataSpec& spec) {
  if (spec.loss == "binary_cross_entropy") return Loss::BinaryCrossEntropy;
  return spec.loss == "mse" ? Loss::MeanSquaredError : Loss::CrossEntropy;
}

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
  derive_targets(loss_of(spec), dataset);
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

// Reads the splits in turn. The first settles whatever the job does not state, and binds the second.
class SplitReader {
 public:
  SplitReader(const DataSpec& spec, Dataset& dataset)
      : spec_(spec),
        dataset_(dataset),
        targets_(
            {loss_of(spec), spec.classes != 0 ? spec.classes : kMostClasses, spec.class_names, spec.positive},
            dataset) {
    form_ = {spec.shape, spec.layout == "nchw"   ? Layout::ChannelsFirst
                         : spec.layout == "nhwc" ? Layout::ChannelsLast
                                                 : Layout::Auto};
    dataset.classes = spec.classes;
  }

  // Returns the clients' ids, if the files have them.
  std::optional<Column> read(const SplitFiles& files, Examples& examples) {
    Split split =
        files.archive.empty() ? read_split(files.x, files.y, files.client) : read_split(files.archive);
    form_ = resolve_form(split.x, form_, spec_.shape.empty() ? "that of the training data" : "data.shape");
    dataset_.shape = form_.shape;
    examples = to_examples(std::move(split.x), form_);
    targets_.read(std::move(split.y), examples);
    if (&examples == &dataset_.train && !split.client && !spec_.partition && !split.unused_arrays.empty()) {
      log::warning(fmt::format(
          "{} has no array 'client', so its examples are split at random; these arrays are not used: {}",
          files.archive.string(), join(split.unused_arrays)));
    }
    return std::move(split.client);
  }

 private:
  const DataSpec& spec_;
  Dataset& dataset_;
  TargetReader targets_;
  InputForm form_;
};

Dataset read_files(const DataSpec& spec, uint64_t seed, Document* resolved) {
  Dataset dataset;
  SplitReader reader(spec, dataset);
  if (spec.train) {
    const std::optional<Column> ids = reader.read(*spec.train, dataset.train);
    if (ids && spec.partition) {
      throw bad_input(
          fmt::format("{} already names the clients, so data.partition and --clients do not apply",
                      ids->origin),
          "remove one or the other; `cohort` sets how many clients train in a round");
    }
    const PartitionSpec chosen = spec.partition.value_or(PartitionSpec());
    dataset.clients = ids ? group_by_id(*ids) : partition(chosen, dataset, seed);
    if (!ids) dataset.partition = chosen.kind;
    if (!ids && resolved != nullptr) {
      resolved->set("data.partition.kind", Document::scalar(chosen.kind));
      resolved->set("data.partition.clients", Document::scalar(std::to_string(chosen.clients)));
    }
  }
  if (spec.test) {
    if (const auto ids = reader.read(*spec.test, dataset.test)) dataset.test_clients = group_by_id(*ids);
  }
  // The order of the model's outputs would otherwise be lost with the data.
  if (resolved != nullptr && !dataset.class_names.empty()) {
    resolved->set("data.classes", Document::list(dataset.class_names));
  }
  return dataset;
}

std::vector<float> for_each_channel(const std::vector<float>& values, const Shape& shape, const char* key) {
  if (values.size() == 1) return std::vector<float>(shape[0], values[0]);
  if (std::ssize(values) == shape[0]) return values;
  throw bad_input(fmt::format("data.{}: found {} values, but examples of shape {} have {}", key,
                              values.size(), to_string(shape), format_count(shape[0], "channel")),
                  "give one number, or one for each channel");
}

}  // namespace

Dataset load_data(const DataSpec& spec, uint64_t seed, Document* resolved) {
  Dataset dataset = spec.synthetic ? generate(spec, *spec.synthetic, seed) : read_files(spec, seed, resolved);
  dataset.mean = for_each_channel(spec.mean, dataset.shape, "mean");
  dataset.deviation = for_each_channel(spec.deviation, dataset.shape, "std");
  for (const std::string& suspicion : suspicions(dataset)) log::warning(suspicion);
  return dataset;
}

}  // namespace covey
