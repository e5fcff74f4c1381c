#include "app/model_weights.h"

#include <algorithm>

#include "app/run_python.h"
#include "app/trained_model.h"
#include "base/log.h"
#include "base/text.h"
#include "federation/starting_model.h"
#include "model/initializer.h"
#include "tensor/weights_file.h"

namespace covey {

Tensors starting_weights(const Job& job, const Model& model) {
  const Graph& graph = model.graph;
  const Source& init = job.model.init;
  if (!init.function.empty()) {
    return fit_weights(weights_from_python(init, {model.input, model.outputs, job.seed}), graph,
                       describe(init));
  }
  if (!init.file.empty() && has_untrained_layers(init.file)) {
    log::warning(
        fmt::format("init: {} has its run's personal layers only as they started; `covey export --client` "
                    "gives trained ones",
                    init.file.string()));
  }
  if (!init.file.empty()) return fit_weights(read_weights(init.file), graph, init.file.string());
  if (job.model.is_imported()) return fit_weights(model.exported, graph, describe(job.model.source));
  return initial_weights(graph,
                         job.model.initializer == "glorot" ? Initializer::Glorot : Initializer::PyTorch,
                         seed_key(job.seed, "weights"));
}

Tensors fit_weights(Tensors found, const Graph& graph, const std::string& origin) {
  // safetensors' own save_model keeps only one name of a shared tensor.
  for (const Parameter& parameter : graph.parameters()) {
    std::vector<std::string> names = parameter.aliases;
    names.push_back(parameter.name);
    const auto present =
        std::ranges::find_if(names, [&](const std::string& name) { return found.find(name) != nullptr; });
    for (const std::string& name : names) {
      if (present == names.end() || found.find(name) != nullptr) continue;
      const TensorInfo source = found.at(*present);
      const std::span<std::byte> copy = found.add(name, source.type, source.shape);
      std::ranges::copy(found.bytes(source), copy.begin());
    }
  }
  Tensors weights = rearrange(found, expected_weights(graph), origin);
  // A frozen one may be a mask, with infinities.
  const TensorNames frozen = frozen_tensors(graph.parameters());
  if (const TensorInfo* tensor = first_unsound(weights, {frozen.begin(), frozen.end()})) {
    throw bad_input(fmt::format("{} has a NaN or an infinity in {}", origin, in_quotes(tensor->name)),
                    "use weights from before the training diverged");
  }
  return weights;
}

TensorRoles roles_of(const Graph& graph) {
  TensorRoles roles{.frozen = frozen_tensors(graph.parameters())};
  for (const Parameter& parameter : graph.parameters()) {
    if (parameter.role == Parameter::Role::Statistic) roles.buffers.push_back(parameter.name);
    if (roles.frozen.contains(parameter.name)) continue;
    for (const std::string& alias : parameter.aliases) roles.aliases[alias] = parameter.name;
  }
  return roles;
}

}  // namespace covey
