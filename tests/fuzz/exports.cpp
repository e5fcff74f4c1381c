#include "fuzz/exports.h"

#include <minizip/zip.h>

#include <array>

#include "engine/cpu/cpu_device.h"
#include "engine/native_trainer.h"
#include "fuzz/mutate.h"
#include "model/import/torch/import.h"
#include "model/ops.h"
#include "support/scratch_folder.h"
#include "tensor/zip.h"

namespace covey::testing {
namespace {

constexpr int64_t kMostFloats = 1 << 18;
constexpr std::array kNumbers{"0",      "1",     "2",        "3",          "4",
                              "5",      "7",     "-1",       "-2",         "-5",
                              "33",     "70000", "16777216", "2147483648", "9223372036854775807",
                              "-1e300", "0.5"};

// The value after one of the keys `key`, chosen at random, as a start and a length.
std::pair<size_t, size_t> value_after(const std::string& json, const std::string& key, RandomStream& random) {
  const std::string marker = '"' + key + "\": ";
  std::vector<size_t> starts;
  for (size_t at = json.find(marker); at != std::string::npos; at = json.find(marker, at + 1)) {
    starts.push_back(at + marker.size());
  }
  if (starts.empty()) return {0, 0};
  size_t start = starts[random.below(starts.size())];
  if (json[start] == '[') ++start;
  while (random.below(2) == 0 && json[json.find_first_of(",]}", start)] == ',' && key == "as_ints") {
    start = json.find(',', start) + 1;
  }
  return {start, json.find_first_of(",]}", start) - start};
}

void edit_json(std::string& json, RandomStream& random) {
  constexpr std::array kKeys{"as_ints", "as_ints", "as_int", "as_int", "as_float",
                             "dtype",   "name",    "name",   "target", "path_name"};
  constexpr size_t kNumericKeys = 6;
  const size_t choice = random.below(kKeys.size());
  const auto [start, length] = value_after(json, kKeys[choice], random);
  const auto [other, other_length] = value_after(json, kKeys[choice], random);
  if (length > 0) {
    json.replace(
        start, length,
        choice < kNumericKeys ? kNumbers[random.below(kNumbers.size())] : json.substr(other, other_length));
  }
}

}  // namespace

std::string mutated_export(const Path& seed, RandomStream& random) {
  if (random.below(8) == 0) return mutated(read_file(seed), random);
  const ScratchFolder scratch;
  const Path path = scratch.path() / "mutated.pt2";
  const std::string target = random.below(6) == 0 ? "weights_config.json" : "model.json";
  ZipFile source(seed, "");
  zipFile archive = zipOpen64(path.c_str(), APPEND_STATUS_CREATE);
  for (const std::string& name : source.names()) {
    const Array member = source.open(name, name)->read_array(kUint8, {source.size(name)});
    std::string bytes(reinterpret_cast<const char*>(member.bytes.data()), member.bytes.size());
    for (uint32_t edits = name.ends_with(target) ? 1 + random.below(3) : 0; edits > 0; --edits) {
      edit_json(bytes, random);
    }
    if (name.ends_with(target) && random.below(8) == 0) bytes = mutated(bytes, random);
    zipOpenNewFileInZip(archive, name.c_str(), nullptr, nullptr, 0, nullptr, 0, nullptr, 0, 0);
    zipWriteInFileInZip(archive, bytes.data(), bytes.size());
    zipCloseFileInZip(archive);
  }
  zipClose(archive, nullptr);
  return read_file(path);
}

void import_and_train(const Path& file) {
  const torch::Exported exported = torch::read_pt2(file, file.string());
  const auto input = exported.inputs.empty() ? exported.facts.end() : exported.facts.find(exported.inputs[0]);
  Dataset dataset;
  dataset.shape = {input == exported.facts.end() || input->second.shape.empty()
                       ? 1
                       : element_count({input->second.shape.begin() + 1, input->second.shape.end()})};
  Graph graph(dataset.shape);
  const Bindings zeros{
      [&](const std::string& name, const Shape& shape, bool /*as_integers*/) -> std::optional<ValueId> {
        if (name == exported.inputs[0]) return std::nullopt;
        return for_each_example(graph, filled(graph, shape, 0));
      }};
  graph.finish(torch::add_exported(graph, exported, Loss::SquaredError, zeros).output, Loss::SquaredError);
  if (graph.parameter_count() == 0) return;
  const Plan plan = plan_training(graph, {{2}, 2});
  if (plan.scratch_floats > kMostFloats || plan.weights.total_floats() > kMostFloats) return;

  dataset.target_width = graph.value(graph.output()).width();
  const int64_t example_bytes = element_count(dataset.shape, sizeof(float));
  dataset.train = {false,
                   example_bytes,
                   std::vector<std::byte>(2 * example_bytes),
                   {0, 0},
                   std::vector<float>(2 * dataset.target_width)};
  dataset.clients = Clients(dataset.train.labels, 1);
  dataset.mean.assign(dataset.shape[0], 0);
  dataset.deviation.assign(dataset.shape[0], 1);
  const std::unique_ptr<Device> device = cpu::open_device();
  NativeTrainer trainer(*device, graph, dataset, {.local = {}, .parallel = 1});
  trainer.model().restore({torch::exported_weights(exported), {}});
  trainer.train({{{}}, {}}, [](Updates& /*updates*/) {});
  trainer.model().save();
}

}  // namespace covey::testing
