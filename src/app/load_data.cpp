#include "app/load_data.h"

#include <algorithm>
#include <map>

#include "app/load_job.h"
#include "app/mapped_data.h"
#include "app/statistics/findings.h"
#include "base/error.h"
#include "base/log.h"
#include "base/text.h"
#include "base/units.h"
#include "data/partition.h"
#include "data/pixels.h"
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
  const int clients = spec.skips_training ? 0 : synthetic.clients;
  const int count = clients * synthetic.examples;
  Dataset dataset;
  dataset.shape = synthetic.shape;
  dataset.classes = synthetic.classes;
  dataset.class_names = spec.class_names;
  dataset.train = synthesize(dataset.shape, dataset.classes, count, key, derive(key, "train"));
  dataset.test = synthesize(dataset.shape, dataset.classes, synthetic.test, key, derive(key, "test"));
  std::vector<int32_t> owners(count);
  for (int example = 0; example < count; ++example) owners[example] = example / synthetic.examples;
  dataset.clients = Clients(owners, clients);
  derive_targets(target_kind(spec), dataset);
  return dataset;
}

Clients partition(const PartitionSpec& spec, const Dataset& dataset, uint64_t seed) {
  if (spec.kind != "iid" && !dataset.has_class_labels()) {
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

// Clients with no names of their own take the job's in turn.
Clients as_listed(const Clients& found, bool are_named, const ClientList& list) {
  std::map<std::string, int> by_name;
  std::vector<std::string> own_names;
  for (int client = 0; are_named && client < found.count(); ++client) {
    by_name[own_names.emplace_back(found.name(client))] = client;
  }
  std::vector<int> chosen;
  std::vector<std::string> names;
  for (int index = 0; index < list.count; ++index) {
    const std::string& name = names.emplace_back(list.name(index));
    if (are_named && !by_name.contains(name)) {
      throw bad_input(
          fmt::format("clients: the data has no client {}; it has {}", in_quotes(name), first_few(own_names)),
          "list the data's own names, or remove `clients`; `cohort` sets how many train in a round");
    }
    chosen.push_back(are_named ? by_name[name] : index);
  }
  if (found.count() > list.count) {
    log::note(fmt::format("`clients` lists {} of the data's {}", list.count,
                          format_count(found.count(), "client")));
  }
  return found.chosen(chosen, std::move(names));
}

// Of synthetic data, a site has the share that it would have in a simulation.
Clients as_one_site(const DataSpec& spec, int index, const Dataset& dataset) {
  const std::vector<std::string> name{spec.clients.name(index)};
  if (spec.synthetic) return dataset.clients.chosen(std::array{index}, name);
  return {std::vector<int32_t>(dataset.train.count()), 1, name};
}

std::vector<float> for_each_channel(const std::vector<float>& values, const Shape& shape, const char* key) {
  if (values.size() == 1) return std::vector<float>(shape[0], values[0]);
  if (std::ssize(values) == shape[0]) return values;
  throw bad_input(fmt::format("data.{}: found {} values, but examples of shape {} have {}", key,
                              values.size(), to_string(shape), format_count(shape[0], "channel")),
                  "give one number, or one for each channel; in a table, that is each column of numbers and "
                  "each value of a category, and a signal's data.shape is [channels, 1, length]");
}

// Black around a white page would be a frame that no test image has.
void set_background(const DataSpec& spec, LoadedData& loaded) {
  Dataset& dataset = loaded.dataset;
  dataset.background = spec.transform.fill.value_or(0);
  if (spec.transform.pad == 0 || spec.transform.fill || spec.is_settled || dataset.shape.size() != 3) return;
  dataset.background = background_of(loaded.train ? dataset.train : dataset.test, dataset.shape);
  if (dataset.background != 0)
    loaded.guessed.set("augment.fill", Document::scalar(fmt::format("{}", dataset.background)));
}

}  // namespace

Document list_of(const std::vector<float>& numbers) {
  std::vector<std::string> texts;
  texts.reserve(numbers.size());
  for (const float number : numbers) texts.push_back(fmt::format("{}", number));
  return Document::list(texts);
}

void record_shape(const Dataset& dataset, Document& resolved) {
  std::vector<std::string> sizes(dataset.shape.size());
  std::ranges::transform(dataset.shape, sizes.begin(), [](int64_t size) { return std::to_string(size); });
  resolved.set("data.shape", Document::list(sizes));
}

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
  for (const Document& guess : loaded.guessed.children) {
    const bool is_part = guess.key == "augment" || guess.key == "text";
    is_part
        ? resolved.set(fmt::format("data.{}.{}", guess.key, guess.children.at(0).key), guess.children.at(0))
        : resolved.set("data." + guess.key, guess);
  }
  if (!loaded.train || !loaded.train->table) return;
  if (spec.missing == "mean" || spec.missing == "median") {
    resolved.set("data.missing", list_of(loaded.train->fill_values));
  }
  const std::vector<std::string> names = column_names(loaded);
  if (spec.features.empty() && !names.empty()) resolved.set("data.features", Document::list(names));
  // So that a server can take this job with no table at hand.
  if (spec.features.empty() && names.empty()) record_shape(dataset, resolved);
}

void refuse_learning_privately(const DataSpec& spec, const LoadedData& loaded) {
  const Dataset& dataset = loaded.dataset;
  const bool lacks_names = spec.class_names.empty() && !dataset.class_names.empty();
  const bool lacks_count =
      (target_kind(spec) == TargetKind::Class ||
       (target_kind(spec) == TargetKind::Any && dataset.has_labels && dataset.classes > 0)) &&
      spec.classes == 0 && spec.positive.empty() &&
      (dataset.tokens == 0 || dataset.classes != dataset.tokens);
  if (spec.synthetic || (!lacks_names && !lacks_count && loaded.guessed.children.empty())) return;
  const std::string key = lacks_names || lacks_count ? "classes" : loaded.guessed.flattened().begin()->first;
  throw bad_input(fmt::format("under `privacy`, data.{} must be stated{}: learnt from the data, it could "
                              "show one client's presence",
                              key, lacks_names ? " as a list of names" : ""),
                  "state it from public knowledge; docs/data.md describes the key");
}

std::vector<std::string> column_names(const LoadedData& loaded) {
  const std::optional<Reading>& first = loaded.train ? loaded.train : loaded.test;
  // Names are of no use to a table without a header.
  if (!first || !first->table || first->lacks_a_header || (loaded.test && loaded.test->lacks_a_header)) {
    return {};
  }
  std::vector<std::string> names;
  names.reserve(first->fields.features.size());
  for (const Field& field : first->fields.features) names.push_back(field.name);
  // A name that is not UTF-8 cannot be written as YAML.
  return printable(join(names)) == join(names) ? names : std::vector<std::string>();
}

void partition_data(const DataSpec& spec, uint64_t seed, Dataset& dataset) {
  PartitionSpec chosen = spec.partition.value_or(PartitionSpec{.clients = spec.partition_default});
  if (spec.clients.count > 0) chosen.clients = spec.clients.count;
  dataset.clients = partition(chosen, dataset, seed);
  if (spec.clients.count > 0) dataset.clients = as_listed(dataset.clients, false, spec.clients);
  dataset.partition = chosen.kind;
}

void set_scaling(const DataSpec& spec, Dataset& dataset) {
  dataset.mean = for_each_channel(spec.mean, dataset.shape, "mean");
  dataset.deviation = for_each_channel(spec.deviation, dataset.shape, "std");
  if (spec.learns_scaling) learn_scaling(dataset);
}

LoadedData load_data_with_readings(const DataSpec& spec, uint64_t seed) {
  LoadedData loaded =
      spec.synthetic ? LoadedData{generate(spec, *spec.synthetic, seed)} : read_or_map_splits(spec);
  Dataset& dataset = loaded.dataset;
  if (spec.site) {
    dataset.clients = as_one_site(spec, *spec.site, dataset);
  } else if (loaded.train && dataset.clients.count() == 0) {
    partition_data(spec, seed, dataset);
  } else if (spec.clients.count > 0 && dataset.clients.count() > 0) {
    dataset.clients = as_listed(dataset.clients, !spec.synthetic, spec.clients);
  }
  set_scaling(spec, dataset);
  set_background(spec, loaded);
  if (!spec.resumes && !spec.text && !spec.keeps_gaps) refuse_unlike_scales(dataset);
  // A private job and a swarm take no statistics, and a site's log stays with it.
  if (spec.site && loaded.train && loaded.train->table) {
    for (const net::Finding& finding : find_oddities(ClientColumns(dataset, loaded.train, 0, 1), {}))
      log::warning("data.train: " + finding.text);
  }
  // They tell of single clients and classes.
  if (spec.is_private || spec.ignores_labels) return loaded;
  for (const std::string& suspicion : suspicions(dataset)) log::warning(suspicion);
  return loaded;
}

Dataset load_data(const DataSpec& spec, uint64_t seed) {
  return load_data_with_readings(spec, seed).dataset;
}

LoadedData load_data_of_file(const JobOptions& options, bool keeps_gaps) {
  const Document document = load_document(options);
  const bool is_site_file = document.find("rounds") == nullptr && document.find("model") == nullptr;
  if (is_site_file) {
    DataSpec spec = parse_site_data(document, options.file);
    if (!spec.partition && !spec.synthetic) spec.partition_default = 1;
    spec.keeps_gaps = keeps_gaps;
    return load_data_with_readings(spec, 0);
  }
  Job job = job_of(document, options.file);
  if (!job.trainer || !job.trainer->takes_data)
    require_native(job, keeps_gaps ? "`covey stats`" : "`covey data`");
  job.data.keeps_gaps = keeps_gaps;
  return load_data_with_readings(job.data, job.seed);
}

}  // namespace covey
