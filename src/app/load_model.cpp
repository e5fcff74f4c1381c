#include "app/load_model.h"

#include <algorithm>
#include <cmath>

#include "app/load_loss.h"
#include "app/run_python.h"
#include "base/checksum.h"
#include "base/error.h"
#include "base/log.h"
#include "base/process.h"
#include "base/text.h"
#include "base/units.h"
#include "data/pixels.h"
#include "model/builtin/builtins.h"
#include "model/import/torch/import.h"
#include "model/initializer.h"
#include "model/ops.h"
#include "tensor/weights_file.h"

namespace covey {
namespace {

void add_transforms(Graph& graph, const DataSpec& data, const Dataset& dataset) {
  const TransformSpec& spec = data.transform;
  const Shape in = graph.value(Graph::kInput).shape;
  if (spec.moves_pixels()) {
    if (in.size() != 3) {
      throw bad_input(
          fmt::format("data: crops and flips need images, and the examples have shape {}", to_string(in)),
          "set data.shape to [channels, height, width] if the rows are flattened images");
    }
    if (std::ranges::count_if(dataset.label_shape, [](int64_t side) { return side > 1; }) > 1) {
      throw bad_input(
          fmt::format("data: crops and flips move only the images, and the labels have shape {} for each",
                      to_string(dataset.label_shape)),
          "remove data.augment and data.center_crop, or crop images and labels when you save them");
    }
    const Shape size = spec.crop.empty() ? Shape{in[1], in[2]} : spec.crop;
    if (size[0] > in[1] || size[1] > in[2]) {
      throw bad_input(
          fmt::format("data: a crop of {}x{} does not fit images of {}x{}", size[0], size[1], in[1], in[2]),
          "use a smaller crop");
    }
    crop(graph, {size[0], size[1], spec.random_crop, spec.pad, spec.flip, dataset.background});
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
  const bool by_class = dataset.target_width == 0 || dataset.has_class_targets;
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

torch::Imported add_imported(const Job& job, const Path& archive, Dataset& dataset, Model& model) {
  const torch::Exported exported = torch::read_pt2(archive, describe(job.model.source));
  if (job.has_sites()) model.archive = torch::write_pt2(exported);
  torch::Imported imported =
      torch::add_exported(model.graph, exported, loss_of(job), bindings_of(job, model.graph, dataset));
  model.exported = torch::exported_weights(exported);
  model.fingerprint = exported.fingerprint();
  model.structure = exported.structure();
  return imported;
}

void fit_data_to(const torch::Imported& imported, const Job& job, const Graph& graph, Dataset& dataset) {
  for (const std::string& warning : imported.warnings) log::warning(warning);
  if (loss_of(job) != Loss::InGraph)
    require_outputs(job, dataset, static_cast<int>(graph.value(imported.output).shape.back()));
  warn_of_scaling(job, dataset, imported);
  if (imported.takes_integers) give_integers(job, dataset);
}

void require_frozen_names(const Job& job, const Graph& graph) {
  for (const std::string& pattern : job.model.frozen) {
    if (std::ranges::any_of(graph.parameters(), [&](const Parameter& each) { return each.matches(pattern); }))
      continue;
    std::vector<std::string> names;
    for (const TensorInfo& tensor : expected_weights(graph)) names.push_back(tensor.name);
    throw job.error("frozen",
                    fmt::format("{} matches none of the model's weights, which are {}", in_quotes(pattern),
                                first_few(names)),
                    "a pattern must match a whole name, as backbone.* does");
  }
}

torch::Imported add_named_model(const Job& job, const Dataset& dataset, Graph& graph) {
  const ValueId output =
      add_builtin(graph, job.model.name, dataset.outputs(),
                  dataset.has_class_targets ? dataset.label_shape : Shape(), dataset.tokens);
  Shape batch_of_one = graph.value(output).shape;
  batch_of_one.insert(batch_of_one.begin(), 1);
  return {.output = output,
          .results = {{reshape(graph, output, batch_of_one), 0}},
          .takes_integers = takes_tokens(job.model.name)};
}

}  // namespace

Model load_model(const Job& job, Dataset& dataset) {
  Model model{Graph(dataset.shape, job.model.frozen)};
  Graph& graph = model.graph;
  add_transforms(graph, job.data, dataset);
  const ValueId input = graph.output();
  model.input = graph.value(input).shape;
  model.outputs = dataset.outputs();
  const Source& source = job.model.source;
  const Source& own_loss = job.model.loss_settings.function;
  PythonContext context{model.input, model.outputs, job.seed, &dataset, own_loss};
  std::optional<TemporaryFolder> folder;
  if (!source.function.empty() || !own_loss.function.empty()) folder.emplace();

  // The script compares only a graph that the engine could run, so the engine's own objection comes first.
  std::optional<Error> refusal =
      source.function.empty() ? std::nullopt : export_from_python(source, context, folder->path());
  const Path archive = source.function.empty() ? source.file : folder->path() / kModelArchive;
  if (refusal && !std::filesystem::exists(archive)) throw Error(*refusal);
  const torch::Imported imported = job.model.is_imported() ? add_imported(job, archive, dataset, model)
                                                           : add_named_model(job, dataset, graph);
  if (refusal) throw Error(*refusal);
  require_frozen_names(job, graph);
  fit_data_to(imported, job, graph, dataset);
  if (folder && std::filesystem::exists(folder->path() / kAdapterFile))
    model.adapter = read_file(folder->path() / kAdapterFile);
  if (own_loss.function.empty()) {
    add_named_loss(job, dataset, graph, imported.output);
    return model;
  }

  if (source.function.empty()) {
    context.takes_integers = imported.takes_integers;
    for (const torch::Traced& result : imported.results)
      context.results.emplace_back(graph.value(result.value).shape, result.batch_axis);
    if ((refusal = export_from_python({}, context, folder->path()))) throw Error(*refusal);
  }
  const torch::Exported loss = torch::read_pt2(folder->path() / kLossArchive, describe(own_loss));
  add_own_loss(loss, job, dataset, graph, input, imported.results);
  model.fingerprint = checksum_of(std::array{loss.fingerprint()}, model.fingerprint);
  model.structure = checksum_of(std::array{loss.structure()}, model.structure);
  return model;
}

Tensors starting_weights(const Job& job, const Model& model) {
  const Graph& graph = model.graph;
  const Source& init = job.model.init;
  if (!init.function.empty()) {
    return fit_weights(
        weights_from_python(
            init,
            {model.input, graph.loss() == Loss::InGraph ? model.outputs : graph.value(graph.output()).width(),
             job.seed}),
        graph, describe(init));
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
