#include "eager/tasks.h"

#include <unistd.h>

#include <numeric>

#include "base/machine.h"
#include "engine/kernels/examples.h"
#include "engine/row_order.h"

namespace covey::eager {
namespace {

using nlohmann::json;

std::string path_of(int descriptor) {
  return fmt::format("/proc/{}/fd/{}", getpid(), descriptor);
}

Shape crop_size(const Job& job, const Dataset& dataset) {
  const Shape& crop = job.data.transform.crop;
  return crop.empty() ? Shape{dataset.shape[1], dataset.shape[2]} : crop;
}

// For each row: its top and left edges, and whether it is flipped. `slot` is null in evaluation.
json crops_of(const Job& job, const Dataset& dataset, int rows, const Slot* slot) {
  const TransformSpec& spec = job.data.transform;
  json crops = json::array();
  for (int row = 0; row < rows && spec.moves_pixels(); ++row) {
    const RandomBlock draws = slot != nullptr ? crop_draws(*slot, row) : RandomBlock();
    const auto edge = [&](int axis) {
      const auto spare = static_cast<int>(dataset.shape[1 + axis] - crop_size(job, dataset)[axis]);
      if (slot == nullptr || !spec.random_crop) return spare / 2;
      return start_of({.first = -spec.pad, .choices = spare + 2 * spec.pad + 1}, draws.words[axis]);
    };
    crops.push_back({edge(0), edge(1), spec.flip && draws.words[2] >> 31 != 0});
  }
  return crops;
}

json describe_batch(const Job& job, const Dataset& dataset, std::span<const int32_t> rows, const Slot* slot) {
  return {{"rows", std::vector(rows.begin(), rows.end())},
          {"crops", crops_of(job, dataset, static_cast<int>(rows.size()), slot)}};
}

}  // namespace

SharedExamples::SharedExamples(const Job& job, const Dataset& dataset, const Examples& examples) {
  json places;
  int64_t end = 0;
  const auto share = [&](const char* name, std::span<const std::byte> bytes, const Path& file) {
    places[name] = file.empty() ? json{path_of(file_.get()), end} : json{file.string(), 0};
    if (!file.empty()) return;
    require_memory(static_cast<double>(bytes.size()), "the workers' copy of the data", "use less data");
    write_at(file_.get(), std::exchange(end, end + std::ssize(bytes)), bytes,
             "share the data with the workers");
  };
  LargeArray<float> targets = dataset.target_rows(examples);
  const Scans& scans = examples.scans;
  share("labels", std::as_bytes(std::span(examples.labels)), {});
  share("targets", std::as_bytes(std::span(targets)), targets.file());
  share("x", examples.values, examples.values.file());
  share("scans", scans.values, scans.values.file());
  share("masks", std::as_bytes(std::span(scans.masks)), scans.masks.file());
  if (!targets.file().empty()) mapped_targets_ = std::move(targets);
  json arrays = json::object();
  for (const NamedArray& array : dataset.arrays) arrays[array.key] = array.first;
  description_ = {{"places", places},
                  {"patch", scans.patch},
                  {"count", examples.count()},
                  {"shape", dataset.shape},
                  {"is_uint8", examples.is_uint8},
                  {"target_width", dataset.target_width},
                  {"row_width", dataset.target_row_width()},
                  {"label_shape", dataset.label_shape},
                  {"arrays", arrays},
                  {"mean", dataset.mean},
                  {"deviation", dataset.deviation},
                  {"crop", job.data.transform.moves_pixels() ? crop_size(job, dataset) : Shape()},
                  {"pad", job.data.transform.pad},
                  {"fill", dataset.background},
                  {"standardizes", job.data.standardize == "image"}};
}

json training_batches(const Job& job, const Dataset& dataset, const LocalWork& work,
                      std::span<const int32_t> examples, RandomKey key) {
  const int epoch_rows = work.epoch_rows(static_cast<int>(examples.size()));
  std::vector<int32_t> order;
  append_rows(work, examples, job.local.shuffle, key, order);
  const Scans& scans = dataset.train.scans;
  Slot slot;
  slot.dropout_key = derive(key, "dropout");
  json batches = json::array();
  for (int64_t first = 0; first < std::ssize(order); ++slot.step) {
    const int64_t count = std::min<int64_t>(work.batch, epoch_rows - first % epoch_rows);
    batches.push_back(describe_batch(job, dataset, std::span(order).subspan(first, count), &slot));
    for (int64_t row = first; row < first + count && !scans.values.empty(); ++row) {
      const ScanLayout& scan = scans.all[order[row]];
      batches.back()["patches"].push_back(
          {scan.first, scan.sides, scans.draw(order[row], patch_key(slot.dropout_key, row))});
    }
    first += count;
  }
  return batches;
}

json scored_batches(const Job& job, const Dataset& dataset, std::span<const int32_t> examples) {
  json batches = json::array();
  for (size_t first = 0; first < examples.size(); first += job.local.batch)
    batches.push_back(describe_batch(
        job, dataset, examples.subspan(first, std::min<size_t>(job.local.batch, examples.size() - first)),
        nullptr));
  return batches;
}

json describe_rule(const ClientRule& rule, const ClientFacts& facts) {
  const auto terms_of = [&](const Combination& combination) {
    constexpr std::array kKinds{"update", "weights", "start", "state", "shared"};
    json terms = json::array();
    for (const VectorTerm& term : combination) {
      const std::string name = term.of == VectorTerm::Of::State    ? rule.state[term.index].name
                               : term.of == VectorTerm::Of::Shared ? rule.shared[term.index]
                                                                   : "";
      terms.push_back({kKinds.at(static_cast<size_t>(term.of)), name, term.times(facts)});
    }
    return terms;
  };
  json next = json::object();
  for (const StateVector& vector : rule.state) next[vector.name] = terms_of(vector.next);
  return {{"offset", terms_of(rule.offset)},
          {"next", next},
          {"own_model_pull", rule.own_model_pull ? json(*rule.own_model_pull) : json()}};
}

json describe_stored(const StoredTensors& stored) {
  json tensors = json::array();
  for (const TensorInfo& tensor : stored.tensors)
    tensors.push_back({tensor.name, to_string(tensor.type), tensor.shape, tensor.offset});
  return {{"path", path_of(stored.descriptor)}, {"tensors", tensors}};
}

json describe_optimizer(const RoundRequest& request) {
  const LocalSpec& local = request.local;
  return {{"name", local.optimizer},
          {"lr", local.lr},
          {"momentum", local.momentum},
          {"weight_decay", local.weight_decay},
          {"betas", {local.beta1, local.beta2}},
          {"eps", local.eps},
          {"clip", local.clip},
          {"pull", request.gradient.pull}};
}

}  // namespace covey::eager
