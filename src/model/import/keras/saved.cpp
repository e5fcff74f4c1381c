#include "model/import/keras/saved.h"

#include <algorithm>

#include "base/json.h"
#include "base/machine.h"
#include "base/text.h"
#include "base/units.h"
#include "tensor/hdf5.h"
#include "tensor/zip.h"

namespace covey::keras {
namespace {

using nlohmann::json;

constexpr int kDeepestConfig = 100;
constexpr int64_t kLargestConfig = 256 * kMiB;  // an initializer may hold a whole table
constexpr int64_t kLargestSentConfig = 8 * kMiB;
constexpr const char* kFromLogitsKey = "from_logits";
constexpr const char* kConfigMember = "config.json";
constexpr const char* kMetadataMember = "metadata.json";
constexpr const char* kWeightsMember = "model.weights.h5";
constexpr const char* kSaveAgain = "load it in Keras 3, and save it again with model.save('NAME.keras')";

Error not_keras(const std::string& origin, const std::string& detail) {
  return bad_input(fmt::format("{} is not a whole model of Keras 3: {}", origin, detail), kSaveAgain);
}

ZipFile open_archive(const Path& path, const std::string& origin) {
  require_readable(path);
  if (!is_zip(path)) throw not_keras(origin, "it is not a zip archive");
  return {path, kSaveAgain};
}

std::string read_member(ZipFile& zip, const std::string& name, const std::string& origin, int growth) {
  if (!zip.has(name)) throw not_keras(origin, "it has no " + name);
  require_memory(growth * static_cast<double>(zip.size(name)), origin,
                 "free some memory, or use a smaller model");
  return zip.open(name, fmt::format("{} ({})", origin, name))->read_rest();
}

json read_json(ZipFile& zip, const std::string& name, const std::string& origin,
               int64_t most_bytes = kLargestConfig) {
  if (zip.has(name) && zip.size(name) > most_bytes)
    throw bad_input(
        fmt::format("{}: its {} is larger than the limit of {}", origin, name, format_bytes(most_bytes)),
        "use fewer layers or constants");
  const std::string text = read_member(zip, name, origin, 40);
  json parsed = nests_deeper(text, kDeepestConfig) ? json() : json::parse(text, nullptr, false);
  if (!parsed.is_object()) throw not_keras(origin, fmt::format("its {} is damaged", name));
  return parsed;
}

void remove_initializers(json& tree) {
  for (auto entry = tree.begin(); tree.is_structured() && entry != tree.end();) {
    if (tree.is_object() && entry.key().ends_with("_initializer")) {
      entry = tree.erase(entry);
    } else {
      remove_initializers(*entry++);
    }
  }
}

// A name, a function, or an object with settings.
std::map<std::string, std::string> loss_keys(json loss, const std::string& origin) {
  while ((loss.is_array() || (loss.is_object() && !loss.contains("class_name"))) && loss.size() == 1)
    loss = json(*loss.begin());
  json settings = loss.contains("config") ? loss["config"] : loss;
  const json name = settings.is_object() && loss.contains("class_name") ? loss["class_name"] : settings;
  std::string key = name.is_string() ? lower_case(name.get<std::string>()) : "";
  std::erase(key, '_');
  const std::map<std::string, std::string> kinds{{"sparsecategoricalcrossentropy", "cross_entropy"},
                                                 {"categoricalcrossentropy", "cross_entropy"},
                                                 {"binarycrossentropy", "binary_cross_entropy"},
                                                 {"bce", "binary_cross_entropy"},
                                                 {"meansquarederror", "mse"},
                                                 {"mse", "mse"}};
  if (!settings.is_object()) settings = json::object();
  const bool is_smoothed = settings.value("label_smoothing", 0.0) != 0;
  const std::string reduction = settings.value("reduction", "mean");
  if (!kinds.contains(key) || (is_smoothed && kinds.at(key) != "cross_entropy") ||
      settings.value("axis", -1) != -1 ||
      (reduction != "mean" && reduction != "sum_over_batch_size" && reduction != "auto")) {
    throw bad_input(fmt::format("{} was compiled with {}{}, which Covey lacks", origin,
                                in_quotes(name.is_string() ? name.get<std::string>() : json_text(name)),
                                kinds.contains(key) ? " and its own label_smoothing, axis or reduction" : ""),
                    "set `loss` in the job: cross_entropy, binary_cross_entropy, mse or FILE.py:FUNCTION");
  }
  std::map<std::string, std::string> keys;
  if (is_smoothed) keys["loss.smoothing"] = settings["label_smoothing"].dump();
  if (!settings["ignore_class"].is_null()) keys["loss.ignore"] = settings["ignore_class"].dump();
  keys[keys.empty() ? "loss" : "loss.kind"] = kinds.at(key);
  return keys;
}

}  // namespace

bool is_keras_archive(const Path& path) {
  return is_zip(path) && ZipFile(path, "use a model with fewer tensors").has(kConfigMember);
}

Saved read_keras(const Path& path, const std::string& origin, bool was_sent) {
  ZipFile zip = open_archive(path, origin);
  json metadata = read_json(zip, kMetadataMember, origin, kMiB);
  const json version = metadata["keras_version"];
  const std::vector<std::string> parts = split(version.is_string() ? version.get<std::string>() : "", '.');
  if (parts.size() < 2 || parts[0] != "3")
    throw not_keras(origin, "it was saved by Keras " + in_quotes(join(parts, ".")));
  json config = read_json(zip, kConfigMember, origin, was_sent ? kLargestSentConfig : kLargestConfig);
  const json loss = config["compile_config"].is_object() ? config["compile_config"]["loss"] : json();
  // Sites are not sent what the model was compiled with.
  if (!loss.is_null())
    metadata[kFromLogitsKey] = json_text(loss).find("\"from_logits\":true") != std::string::npos;
  const json from_logits = metadata[kFromLogitsKey];
  config.erase("compile_config");
  remove_initializers(config);
  return {origin,
          json_text(config),
          json_text(json{{"keras_version", version}, {kFromLogitsKey, from_logits}}),
          was_sent ? "" : read_member(zip, kWeightsMember, origin, 3),
          parse_integer(parts[1]) < 16,
          from_logits.is_boolean() ? std::optional(from_logits == true) : std::nullopt};
}

Tensors saved_weights(const Saved& saved, const ArrayPaths& arrays) {
  const Tensors stored = decode_hdf5(std::as_bytes(std::span(saved.weights)), "layers/", saved.origin);
  Tensors weights;
  TensorNames claimed;
  for (const auto& [name, path] : arrays) {
    const TensorInfo* array = stored.find(path);
    if (array == nullptr) {
      throw bad_input(
          fmt::format("{} has no values for {}", saved.origin, in_quotes(name)),
          "start the model with keras.Input, so that it is built, and give no layer to two inner models");
    }
    std::ranges::copy(stored.bytes(*array), weights.add(name, array->type, array->shape).begin());
    claimed.insert(path);
  }
  for (const TensorInfo& array : without(stored.entries(), claimed)) {
    if (array.name.find("seed_generator/") != std::string::npos) continue;
    throw bad_input(
        fmt::format("{} has the array {}, which none of its layers has in Covey", saved.origin,
                    in_quotes(array.name)),
        "remove that layer's LoRA or quantisation, or train with your own script through trainer.command");
  }
  return weights;
}

std::map<std::string, std::string> compiled_loss(const Path& path, const std::string& origin) {
  ZipFile zip = open_archive(path, origin);
  try {
    json compiled = read_json(zip, kConfigMember, origin)["compile_config"];
    return compiled["loss"].is_null() ? std::map<std::string, std::string>()
                                      : loss_keys(compiled["loss"], origin);
  } catch (const json::exception& problem) {
    throw not_keras(origin, "its loss cannot be read: " + printable(problem.what()));
  }
}

std::string without_weights(const Saved& saved) {
  return encode_zip({{kMetadataMember, std::as_bytes(std::span(saved.metadata))},
                     {kConfigMember, std::as_bytes(std::span(saved.config))}});
}

}  // namespace covey::keras
