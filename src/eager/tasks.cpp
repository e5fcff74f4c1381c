#include "eager/tasks.h"

#include <unistd.h>

#include <numeric>

#include "base/machine.h"
#include "engine/kernels/examples.h"
#include "engine/row_order.h"

namespace covey::eager {
namespace {

using nlohmann::json;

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
  const std::vector<float> targets = dataset.target_rows(examples);
  json offsets;
  int64_t end = 0;
  for (const auto& [name, bytes] : {std::pair("labels", std::as_bytes(std::span(examples.labels))),
                                    {"targets", std::as_bytes(std::span(targets))},
                                    {"x", std::span(examples.values)}}) {
    require_memory(static_cast<double>(bytes.size()), "the workers' copy of the data", "use less data");
    offsets[name] = end;
    write_at(file_.get(), std::exchange(end, end + std::ssize(bytes)), bytes,
             "share the data with the workers");
  }
  json arrays = json::object();
  for (const NamedArray& array : dataset.arrays) arrays[array.key] = array.first;
  description_ = {{"path", fmt::format("/proc/{}/fd/{}", getpid(), file_.get())},
                  {"offsets", offsets},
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

json training_batches(const Job& job, const Dataset& dataset, const LocalWork& work, const ClientTask& task) {
  const std::span<const int32_t> examples = dataset.clients.examples(task.client);
  const int epoch_rows = work.epoch_rows(static_cast<int>(examples.size()));
  std::vector<int32_t> order;
  append_rows(work, examples, job.local.shuffle, task.key, order);
  Slot slot;
  slot.dropout_key = derive(task.key, "dropout");
  json batches = json::array();
  for (int64_t first = 0; first < std::ssize(order); ++slot.step) {
    const int64_t count = std::min<int64_t>(work.batch, epoch_rows - first % epoch_rows);
    batches.push_back(describe_batch(job, dataset, std::span(order).subspan(first, count), &slot));
    first += count;
  }
  return batches;
}

std::vector<TestBatch> test_batches(const Dataset& dataset, int batch) {
  std::vector<int32_t> all(dataset.test.count());
  std::iota(all.begin(), all.end(), 0);
  std::vector<TestBatch> batches;
  const Clients& clients = dataset.test_clients;
  for (int client = 0; client < std::max(clients.count(), 1); ++client) {
    for (std::span<const int32_t> left = clients.count() > 0 ? clients.examples(client) : all;
         !left.empty();) {
      const std::span<const int32_t> rows = left.first(std::min<size_t>(left.size(), batch));
      batches.push_back({client, {rows.begin(), rows.end()}});
      left = left.subspan(rows.size());
    }
  }
  return batches;
}

json describe_batches(const Job& job, const Dataset& dataset, std::span<const TestBatch> batches) {
  json described = json::array();
  for (const TestBatch& batch : batches)
    described.push_back(describe_batch(job, dataset, batch.rows, nullptr));
  return described;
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
