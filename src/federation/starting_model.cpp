#include "federation/starting_model.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "base/json.h"
#include "base/log.h"
#include "base/machine.h"
#include "base/text.h"
#include "federation/buffers.h"
#include "tensor/weights_file.h"

namespace covey {
namespace {

// In the metadata of the model's file, whose own order is not kept by every reader.
constexpr const char* kOrderKey = "order";
constexpr const char* kStructureKey = "structure";

bool has_nan(const Tensors& weights, const TensorInfo& tensor) {
  if (all_finite(tensor.type, weights.bytes(tensor))) return false;
  std::vector<float> values(element_count(tensor.shape));
  convert(tensor.type, weights.bytes(tensor).data(), std::span(values));
  return std::ranges::any_of(values, [](float value) { return std::isnan(value); });
}

}  // namespace

const TensorInfo* first_unsound(const Tensors& weights, const std::vector<std::string>& masks) {
  for (const TensorInfo& tensor : weights.entries()) {
    if (all_finite(tensor.type, weights.bytes(tensor))) continue;
    if (std::ranges::count(masks, tensor.name) == 0 || has_nan(weights, tensor)) return &tensor;
  }
  return nullptr;
}

const TensorInfo* first_with_nan(const Tensors& weights) {
  const auto found = std::ranges::find_if(weights.entries(),
                                          [&](const TensorInfo& tensor) { return has_nan(weights, tensor); });
  return found != weights.entries().end() ? &*found : nullptr;
}

StartingModel offered_model(const StoredTensors& tensors, const std::vector<std::string>& buffers,
                            const std::string& structure) {
  require_memory(static_cast<double>(packed_size(tensors.tensors)), "the starting weights",
                 "free some memory, or use a smaller model");
  StartingModel offer{{load(tensors)}, buffers};
  if (!structure.empty()) offer.state.metadata[kStructureKey] = structure;
  return offer;
}

Tensors in_stated_order(const Tensors& tensors, Metadata metadata, const Path& path) {
  std::vector<TensorInfo> order = tensors.entries();
  std::map<std::string, size_t> places;
  for (const nlohmann::json& name : nlohmann::json::parse(metadata[kOrderKey], nullptr, false)) {
    if (name.is_string()) places.emplace(name, places.size());
  }
  if (!places.empty()) {
    std::ranges::stable_sort(order, {}, [&](const TensorInfo& tensor) { return places[tensor.name]; });
  }
  for (const TensorInfo& tensor : order) {
    if (tensor.type.is_text()) {
      throw bad_input(fmt::format("{}: {} holds text", path.string(), in_quotes(tensor.name)),
                      "save only the weights");
    }
  }
  return rearrange(tensors, order, path);
}

StartingModel read_starting_model(const Path& path) {
  TensorFile file = read_weights_file(path);
  StartingModel model;
  if (file.metadata.contains(kStructureKey)) {
    model.state.metadata[kStructureKey] = file.metadata[kStructureKey];
  }
  model.state.weights = in_stated_order(file.tensors, file.metadata, path);
  return model;
}

StartingModel settle_starting_model(const Job& job, std::optional<StartingModel> init, StartingModel offer,
                                    const std::string& client) {
  const std::string origin = init ? job.model.init.file.string() : "client " + in_quotes(client);
  if (init) {
    init->buffers.insert(init->buffers.end(), offer.buffers.begin(), offer.buffers.end());
    if (const std::vector<TensorInfo>& own = offer.state.weights.entries(); !own.empty()) {
      init->state = {rearrange(init->state.weights, own, origin), {}, offer.state.metadata};
    }
  }
  StartingModel model = std::move(init ? *init : offer);
  const Tensors& weights = model.state.weights;
  if (weights.entries().empty()) {
    throw bad_input(origin + " has no starting weights",
                    "set `init` to a .safetensors or .npz file or to FILE.py:FUNCTION, or have the program "
                    "offer its own");
  }
  if (const TensorInfo* tensor = first_with_nan(weights)) {
    throw bad_input(
        fmt::format("the starting weights of {} have a NaN in {}", origin, in_quotes(tensor->name)),
        "check how they are made; saved ones must be from before the training diverged");
  }
  nlohmann::json order;
  for (const TensorInfo& tensor : weights.entries()) order.push_back(tensor.name);
  model.state.metadata[kOrderKey] = json_text(order);
  if (model.buffers.empty() && !job.server.states_buffers) {
    model.buffers = recognise_statistics(weights);
    if (!model.buffers.empty() && !job.server.is_plain_average()) {
      log::note("BatchNorm's statistics bypass the server's optimiser: tensors " + first_few(model.buffers));
    }
  }
  model.buffers.insert(model.buffers.end(), job.server.buffers.begin(), job.server.buffers.end());
  return model;
}

}  // namespace covey
