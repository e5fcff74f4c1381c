#include "app/load_model.h"

#include <algorithm>
#include <cmath>

#include "app/run_python.h"
#include "base/error.h"
#include "base/log.h"
#include "base/process.h"
#include "base/units.h"
#include "data/pixels.h"
#include "model/builtin/builtins.h"
#include "model/import/torch/import.h"
#include "model/initializer.h"
#include "model/ops.h"
#include "tensor/weights_file.h"

namespace covey {
namespace {

Loss loss_of(const std::string& name) {
  if (name == "mse") return Loss::SquaredError;
  return name == "binary_cross_entropy" ? Loss::BinaryCrossEntropy : Loss::CrossEntropy;
}

void add_transforms(Graph& graph, const DataSpec& data, float background) {
  const TransformSpec& spec = data.transform;
  const Shape in = graph.value(Graph::kInput).shape;
  if (!spec.crop.empty() || spec.random_crop || spec.flip) {
    if (in.size() != 3) {
      throw bad_input(
          fmt::format("data: crops and flips need images, and the examples have shape {}", to_string(in)),
          "set data.shape to [channels, height, width] if the rows are flattened images");
    }
    const Shape size = spec.crop.empty() ? Shape{in[1], in[2]} : spec.crop;
    if (size[0] > in[1] || size[1] > in[2]) {
      throw bad_input(
          fmt::format("data: a crop of {}x{} does not fit images of {}x{}", size[0], size[1], in[1], in[2]),
          "use a smaller crop");
    }
    crop(graph, {size[0], size[1], spec.random_crop, spec.pad, spec.flip, background});
  }
  if (data.standardize == "image") standardize(graph, graph.output());
}

bool is_scaled(const Job& job, const Dataset& dataset) {
  const auto all_are = [](const std::vector<float>& values, float value) {
    return std::ranges::count(values, value) == std::ssize(values);
  };
  return !all_are(dataset.mean, 0) || !all_are(dataset.deviation, 1) || job.data.standardize != "none" ||
         (job.data.divisor != 0 && job.data.divisor != 1);
}

void warn_of_scaling(const Job& job, const Dataset& dataset, const torch::Imported& imported) {
  if (imported.casts_inputs && is_scaled(job, dataset)) {
    log::warning(
        "the model has an embedding, and the job scales its data; a column of indices needs mean 0 and std 1 "
        "in lists under data.mean and data.std");
  }
  if (imported.takes_signals && job.data.learns_scaling) {
    log::warning(fmt::format(
        "the signals' channels are standardised as one; to scale each apart, set data.shape: [{}, 1, {}]",
        dataset.shape[1], dataset.shape[2]));
  }
}

void give_integers(const Job& job, Dataset& dataset) {
  if (is_scaled(job, dataset)) {
    throw bad_input(fmt::format("{} takes integers, and the job scales its data", describe(job.model.source)),
                    "remove data.mean, data.std, data.divisor and data.standardize");
  }
  for (Examples* examples : {&dataset.train, &dataset.test}) {
    if (examples->is_uint8) divide_bytes(*examples, 1);
  }
}

// Cross-entropy takes spare outputs, as PyTorch's does.
void require_outputs(const Job& job, const Dataset& dataset, int outputs) {
  const bool by_class = dataset.target_width == 0;
  if (outputs == dataset.outputs()) return;
  const std::string counts = fmt::format(
      "{} gives {} for each example, and the data has {}", describe(job.model.source),
      format_count(outputs, "output"),
      by_class ? fmt::format("{} classes", dataset.classes) : format_count(dataset.target_width, "target"));
  if (by_class && outputs > dataset.classes) return log::warning(counts);
  throw bad_input(counts, outputs == 1 && dataset.classes == 2
                              ? "set loss: binary_cross_entropy, or give the model an output for each class"
                              : fmt::format("under loss {}, the model's last layer needs {}", job.model.loss,
                                            format_count(dataset.outputs(), "output")));
}

ValueId add_imported(const Job& job, Dataset& dataset, Model& model) {
  const Source& source = job.model.source;
  std::optional<TemporaryFolder> folder;
  const Path archive =
      source.function.empty()
          ? source.file
          : export_from_python(source, {model.input, dataset.outputs(), job.seed}, folder.emplace().path());
  const torch::Exported exported = torch::read_pt2(archive, describe(source));
  if (job.has_sites()) model.archive = torch::write_pt2(exported);
  const torch::Imported imported = torch::add_exported(model.graph, exported, loss_of(job.model.loss));
  for (const std::string& warning : imported.warnings) log::warning(warning);
  require_outputs(job, dataset, model.graph.value(imported.output).width());
  warn_of_scaling(job, dataset, imported);
  if (imported.takes_integers) give_integers(job, dataset);
  model.exported = torch::exported_weights(exported);
  model.fingerprint = exported.fingerprint();
  model.structure = exported.structure();
  return imported.output;
}

}  // namespace

Model load_model(const Job& job, Dataset& dataset) {
  Model model{Graph(dataset.shape)};
  Graph& graph = model.graph;
  add_transforms(graph, job.data, dataset.background);
  model.input = graph.value(graph.output()).shape;
  const ValueId output = job.model.is_imported() ? add_imported(job, dataset, model)
                                                 : add_builtin(graph, job.model.name, dataset.outputs());
  graph.finish(output, loss_of(job.model.loss));
  return model;
}

Tensors starting_weights(const Job& job, const Model& model) {
  const Graph& graph = model.graph;
  const Source& init = job.model.init;
  if (!init.function.empty()) {
    return fit_weights(
        weights_from_python(init, {model.input, graph.value(graph.output()).width(), job.seed}), graph,
        describe(init));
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
  return conform(found, expected_weights(graph), origin);
}

}  // namespace covey
