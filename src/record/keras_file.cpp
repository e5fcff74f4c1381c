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

// Keras imports and builds whatever a config names, wherever it stands.
void require_plain_layers(const json& tree) {
  if (!tree.is_structured()) return;
  const auto text_at = [&](const char* key) {
    return tree.contains(key) && tree[key].is_string() ? tree[key].get<std::string>() : "";
  };
  const std::string module = text_at("module");
  const std::string name = text_at("class_name");
  const std::set<std::string> known{"", "keras", "keras.layers", "keras.ops", "keras.src.models.functional"};
  if ((!known.contains(module) && !module.starts_with("keras.src.ops.")) || name == "__lambda__" ||
      name == "Lambda" || name == "function")
    throw bad_input(fmt::format("the Keras model names {} in a setting", in_quotes(module + "." + name)),
                    "remove that setting");
  for (const json& item : tree) require_plain_layers(item);
}

}  // namespace

std::string describe_keras_file(const std::string& config, const std::string& metadata,
                                const std::map<std::string, std::string>& arrays) {
  require_plain_layers(json::parse(config));
  return json_text(json{{"config", config}, {"metadata", metadata}, {"arrays", arrays}});
}

void write_keras_file(const Path& model_file, const Tensors& weights, const Metadata& metadata) {
  if (!metadata.contains(kKerasKey)) return;
  const json described = json::parse(metadata.at(kKerasKey));
  Tensors arrays;
  for (const auto& [name, path] : described.at("arrays").items()) {
    const TensorInfo* tensor = weights.find(name);
    if (tensor == nullptr)
      throw failure("the final model has no tensor " + in_quotes(name),
                    "check that every member runs the same Covey");
    std::ranges::copy(weights.bytes(*tensor), arrays.add(path, tensor->type, tensor->shape).begin());
  }
  const std::string stored = encode_hdf5(arrays);
  const auto text_of = [&](const char* key) {
    return std::as_bytes(std::span(described.at(key).get_ref<const std::string&>()));
  };
  write_atomically(model_file.parent_path() / kKerasFile,
                   encode_zip({{"metadata.json", text_of("metadata")},
                               {"config.json", text_of("config")},
                               {"model.weights.h5", std::as_bytes(std::span(stored))}}));
}

}  // namespace covey
