#include "record/keras_file.h"

#include <algorithm>

#include "base/error.h"
#include "base/json.h"
#include "base/text.h"
#include "tensor/hdf5.h"
#include "tensor/zip.h"

namespace covey {
namespace {

using nlohmann::json;

constexpr int kDeepestKerasConfig = 100;

Error unlike_keras(const std::string& cause) {
  return failure("the Keras model is not described as Covey does: " + cause,
                 "check that every member runs the same Covey");
}

// At a site, the description is the server's, and loading a file must not run its code.
void require_plain_layers(const std::string& config) {
  std::string key;
  const json checked = json::parse(config, [&](int depth, json::parse_event_t event, const json& value) {
    if (depth > kDeepestKerasConfig) throw unlike_keras("it is nested too deeply");
    if (event == json::parse_event_t::key) key = value;
    if (event != json::parse_event_t::value || !value.is_string()) return true;
    const auto& text = value.get_ref<const std::string&>();
    const bool is_known_module = text == "keras" || text == "keras.layers" || text == "keras.ops" ||
                                 text == "keras.src.models.functional" || text.starts_with("keras.src.ops.");
    const bool holds_code = text == "Lambda" || text == "__lambda__" || text == "function" ||
                            text == "TFSMLayer" || text == "TorchModuleWrapper" || text == "JaxLayer" ||
                            text == "FlaxLayer";
    if ((key == "module" && !is_known_module) || (key == "class_name" && holds_code))
      throw unlike_keras("it names " + in_quotes(text));
    return true;
  });
}

}  // namespace

std::string describe_keras_file(const std::string& config, const std::string& metadata,
                                const std::map<std::string, std::string>& arrays) {
  require_plain_layers(config);
  return json_text(json{{"config", config}, {"metadata", metadata}, {"arrays", arrays}});
}

void write_keras_file(const Path& model_file, const Tensors& weights, const Metadata& metadata) {
  if (!metadata.contains(kKerasKey)) return;
  Tensors arrays;
  std::string config;
  std::string about;
  try {
    const json described = json::parse(metadata.at(kKerasKey));
    config = described.at("config").get<std::string>();
    about = described.at("metadata").get<std::string>();
    require_plain_layers(config);
    for (const TensorInfo& tensor : weights.entries()) {
      const auto path = described.at("arrays").at(tensor.name).get<std::string>();
      if (arrays.find(path) != nullptr) throw unlike_keras("it has two tensors in one place");
      std::ranges::copy(weights.bytes(tensor), arrays.add(path, tensor.type, tensor.shape).begin());
    }
  } catch (const json::exception& problem) {
    throw unlike_keras(printable(problem.what()));
  }
  const std::string stored = encode_hdf5(arrays);
  const auto bytes = [](const std::string& text) { return std::as_bytes(std::span(text)); };
  write_atomically(model_file.parent_path() / "model.keras",
                   encode_zip({{"metadata.json", bytes(about)},
                               {"config.json", bytes(config)},
                               {"model.weights.h5", bytes(stored)}}));
}

}  // namespace covey
