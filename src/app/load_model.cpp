#include "app/load_model.h"

#include "app/fit_model.h"
#include "app/hook_loss.h"
#include "app/load_loss.h"
#include "app/own_algorithm.h"
#include "app/run_python.h"
#include "app/scoring.h"
#include "base/checksum.h"
#include "base/log.h"
#include "base/process.h"
#include "engine/plan.h"
#include "model/builtin/builtins.h"
#include "model/import/keras/import.h"
#include "model/import/torch/import.h"
#include "model/ops.h"
#include "model/unsupported.h"
#include "record/adapter.h"
#include "record/keras_file.h"

namespace covey {
namespace {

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

torch::Traced as_batch_of_one(Graph& graph, ValueId result) {
  Shape shape = graph.value(result).shape;
  shape.insert(shape.begin(), 1);
  return {reshape(graph, result, shape), 0};
}

bool has_hook_loss(const Job& job) {
  return job.algorithm.hooks.contains("loss");
}

torch::Imported add_torch(const Job& job, const Path& archive, Dataset& dataset, Model& model) {
  const auto read = [&] { return torch::read_pt2(archive, describe(job.model.source)); };
  // What Covey has just exported is not damaged, though it may hold what the engine does not read.
  const torch::Exported exported = job.model.is_saved_file() ? read() : within_engine_limits(read);
  if (job.has_sites()) model.archive = torch::write_pt2(exported);
  Bindings bindings = bindings_of(job, model.graph, dataset);
  if (has_hook_loss(job)) bindings.logits = place_of_logits(archive.parent_path());
  torch::Imported imported = torch::add_exported(model.graph, exported, loss_of(job), bindings);
  model.exported = torch::exported_weights(exported);
  model.fingerprint = exported.fingerprint();
  model.structure = exported.structure();
  return imported;
}

// Keras has no rule of its own for bytes, so what the model does with its input decides.
void fit_scale_to(const keras::Imported& layers, const Job& job, Dataset& dataset) {
  const std::string name = describe(job.model.source);
  const bool has_bytes = dataset.train.is_uint8 || dataset.test.is_uint8;
  const bool is_raw = layers.first_use == keras::FirstUse::Embedding ||
                      (layers.first_use == keras::FirstUse::Rescaling && has_bytes);
  if (is_raw && layers.first_use == keras::FirstUse::Rescaling)
    give_raw_values(job, dataset, "rescales its inputs");
  if (layers.first_use == keras::FirstUse::Normalization && has_bytes && job.data.divisor == 0) {
    throw bad_input(name + " starts with a Normalization, and the data is uint8, which Covey divides by 255",
                    "set data.divisor to 1 if the layer was adapted to values up to 255, and else to 255");
  }
  if (layers.returns_probabilities && loss_of(job) == Loss::SquaredError &&
      std::ranges::any_of(dataset.train.targets, [](float target) { return target > 2; })) {
    throw bad_input(
        name + " returns values from 0 to 1, and the targets go far beyond; only x is ever divided by 255",
        "save y as float32, on the scale of the model's output");
  }
  if (is_raw || (!has_bytes && !is_scaled(job, dataset))) return;
  if (layers.first_use != keras::FirstUse::Other && job.data.divisor == 0)
    log::warning("the job scales its data, and the model then does so again");
  log::note(
      "model.keras will need its inputs scaled as they are here: uint8 over 255, unless the run's job.yaml "
      "has a divisor, and then by its mean and std");
}

torch::Imported add_keras(const Job& job, Dataset& dataset, Model& model) {
  const Path& file = job.model.source.file;
  // A site is sent the weights with each round.
  const bool was_sent = file.extension() != ".keras";
  const keras::Saved saved = keras::read_keras(file, describe(job.model.source), was_sent);
  keras::Imported layers =
      keras::add_saved(model.graph, saved, loss_of(job), bindings_of(job, model.graph, dataset));
  if (!was_sent) model.exported = keras::saved_weights(saved, layers.arrays);
  if (job.has_sites()) model.archive = keras::without_weights(saved);
  model.metadata[kKerasKey] = describe_keras_file(saved.config, saved.metadata, layers.arrays);
  model.structure = checksum_of(saved.config);
  model.fingerprint = checksum(model.exported.bytes(), model.structure);
  fit_scale_to(layers, job, dataset);
  torch::Imported imported{.output = layers.output,
                           .first_input = layers.first_input,
                           .takes_integers = layers.first_use == keras::FirstUse::Embedding,
                           .casts_inputs = layers.embeds,
                           .warnings = std::move(layers.warnings)};
  for (const ValueId result : layers.results)
    imported.results.push_back(as_batch_of_one(model.graph, result));
  return imported;
}

// Python writes its exports into `folder`.
torch::Imported add_layers(const Job& job, const PythonContext& context, const Path& folder, Dataset& dataset,
                           Model& model) {
  const Source& source = job.model.source;
  if (!job.model.is_imported()) {
    const ValueId output = add_named_model(job, dataset, model.graph);
    return {.output = output,
            .results = {as_batch_of_one(model.graph, output)},
            .takes_integers = takes_tokens(job.model.name)};
  }
  // What a site is sent has no name to go by.
  if (source.file.extension() == ".keras" ||
      (job.role == JobRole::Site && keras::is_keras_archive(source.file)))
    return add_keras(job, dataset, model);
  if (job.model.is_saved_file()) return add_torch(job, source.file, dataset, model);
  try {
    if (!std::filesystem::exists(folder / kModelArchive)) export_from_python(source, context, folder);
  } catch (const Unsupported&) {
    // The script compares only a graph that the engine could run, so the engine's own objection comes first.
    if (std::filesystem::exists(folder / kModelArchive))
      add_torch(job, folder / kModelArchive, dataset, model);
    throw;
  }
  if (std::filesystem::exists(folder / kAdapterFile))
    model.metadata[kAdapterKey] = read_file(folder / kAdapterFile);
  return add_torch(job, folder / kModelArchive, dataset, model);
}

void fit_data_to(const torch::Imported& imported, const Job& job, const Graph& graph, Dataset& dataset) {
  for (const std::string& warning : imported.warnings) log::warning(warning);
  if (loss_of(job) != Loss::InGraph)
    require_outputs(job, dataset, static_cast<int>(graph.value(imported.output).shape.back()));
  if (imported.takes_integers) give_raw_values(job, dataset);
  warn_of_scaling(job, dataset, imported);
}

// For a loss in Python, where the model is not.
void export_loss_alone(PythonContext context, const Graph& graph, ValueId input,
                       const torch::Imported& imported, const Path& folder) {
  context.shape = graph.value(input).shape;
  context.takes_integers = imported.takes_integers;
  for (const torch::Traced& result : imported.results)
    context.results.emplace_back(graph.value(result.value).shape, result.batch_axis);
  for (const Parameter& parameter : graph.parameters()) {
    if (parameter.role == Parameter::Role::Trained)
      context.weights.emplace_back(parameter.name, parameter.shape);
  }
  export_from_python({}, context, folder);
}

Model load_with_loss(const Job& job, Dataset& dataset) {
  Model model = empty_model(job, dataset);
  Graph& graph = model.graph;
  const ValueId data_input = graph.output();
  const Source& own_loss = job.model.loss_settings.function;
  const bool has_python_loss = !own_loss.function.empty() || has_hook_loss(job);
  const bool is_from_python = !job.model.source.function.empty();
  if (!own_loss.function.empty() && has_hook_loss(job))
    throw Unsupported(job.error("loss",
                                "the native engine takes one loss in Python, and the algorithm has one too",
                                "use a loss by name"));
  const PythonContext context = python_context(job, dataset, model.input);
  std::optional<TemporaryFolder> temporary;
  const Path folder = is_from_python || has_python_loss ? temporary.emplace().path() : Path();

  const auto layers = [&] { return add_layers(job, context, folder, dataset, model); };
  const torch::Imported imported = layers();
  require_frozen_names(job, graph);
  fit_data_to(imported, job, graph, dataset);
  // A loss sees x as the model does.
  const ValueId input = imported.first_input.value_or(data_input);
  if (has_python_loss && !is_from_python) export_loss_alone(context, graph, input, imported, folder);
  if (own_loss.function.empty()) {
    const Value output = graph.value(imported.output);
    model.form = output_form(job, dataset,
                             loss_of(job) == Loss::CrossEntropy ? static_cast<int>(output.shape.back()) : 0,
                             output.width());
    has_hook_loss(job) ? compile_hook_loss(job, folder, dataset, model, data_input, imported, layers)
                       : add_named_loss(job, dataset, graph, imported.output);
    if (graph.loss() != Loss::InGraph) model.outputs = output.width();
  } else {
    const torch::Exported loss = torch::read_pt2(folder / kLossArchive, describe(own_loss));
    model.form = add_own_loss(loss, job, dataset, graph, input, imported.results);
    model.fingerprint = checksum_of(std::array{loss.fingerprint()}, model.fingerprint);
    model.structure = checksum_of(std::array{loss.structure()}, model.structure);
  }
  mark_personal(job, graph, tensors_of_norms(graph));
  require_separate_examples(job, graph);
  if (job.algorithm.has_client_hooks() && model.rule.empty()) model.rule = trace_rule(job, graph);
  // Some limits show only in a plan.
  if (temporary && graph.parameter_count() > 0)
    within_engine_limits([&] { return plan_training(graph, {{1}, 1}); });
  return model;
}

const char* other_way(const Job& job) {
  if (job.example_privacy) return "use privacy.unit: client, which can train in PyTorch";
  if (job.role != JobRole::Simulation)
    return "have the sites train with a script of your own, under trainer.command";
  if (job.model.source.file.extension() == ".keras")
    return "train with a script of your own, under trainer.command";
  return job.model.is_saved_file()
             ? "name the module itself, as model: FILE.py:FUNCTION, which can train in PyTorch"
             : "train it in PyTorch, on one machine, with engine: torch";
}

}  // namespace

Model empty_model(const Job& job, const Dataset& dataset) {
  Model model{Graph(dataset.shape, job.model.frozen)};
  add_transforms(model.graph, job.data, dataset);
  model.input = model.graph.value(model.graph.output()).shape;
  model.outputs = dataset.outputs();
  model.labels = describe_labels(dataset);
  return model;
}

ValueId add_named_model(const Job& job, const Dataset& dataset, Graph& graph) {
  return add_builtin(graph, job.model.name, dataset.outputs(),
                     dataset.has_class_targets ? dataset.label_shape : Shape(), dataset.tokens);
}

Model load_model(const Job& job, Dataset& dataset) {
  try {
    return load_with_loss(job, dataset);
  } catch (const Unsupported& cause) {
    throw Unsupported(bad_input(cause.what(), fmt::format("{}; or {}", cause.hint(), other_way(job))));
  }
}

}  // namespace covey
