#include "record/adapter.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "base/error.h"
#include "base/text.h"
#include "tensor/safetensors.h"

namespace covey {
namespace {

// At a site, the description is the server's.
constexpr int kDeepest = 16;

Error misdescribed(const std::string& cause) {
  return failure("the model's adapter is not described as Covey does: " + cause,
                 "check that every member runs the same Covey");
}

}  // namespace

void write_adapter(const Path& model_file, const Tensors& weights, const Metadata& metadata) {
  if (!metadata.contains(kAdapterKey)) return;
  if (nests_deeper(metadata.at(kAdapterKey), kDeepest)) throw misdescribed("it is nested too deeply");
  Tensors adapter;
  std::string config;
  try {
    const auto described = nlohmann::json::parse(metadata.at(kAdapterKey));
    std::set<std::string> unused;
    for (const TensorInfo& tensor : weights.entries()) unused.insert(tensor.name);
    config = described.at("config").dump(2) + "\n";
    for (const auto& [name, own] : described.at("names").items()) {
      if (unused.erase(own.get<std::string>()) == 0)
        throw misdescribed("it names a tensor twice, or one that the model lacks");
      const TensorInfo& tensor = weights.at(own.get<std::string>());
      std::ranges::copy(weights.bytes(tensor), adapter.add(name, tensor.type, tensor.shape).begin());
    }
  } catch (const nlohmann::json::exception& problem) {
    throw misdescribed(printable(problem.what()));
  }
  const Path folder = model_file.parent_path() / "adapter";
  make_folder(folder);
  write_in_pieces(folder / "adapter_model.safetensors", encode_model(adapter, {}));
  write_atomically(folder / "adapter_config.json", config);
}

}  // namespace covey
