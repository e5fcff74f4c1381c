#include "app/load_loss.h"

#include <algorithm>

#include "app/fit_model.h"
#include "app/scoring.h"
#include "base/units.h"
#include "model/instructions/examples.h"
#include "model/losses.h"

namespace covey {
namespace {

ValueId add_labels(Graph& graph, const Dataset& dataset) {
  return fetch(graph, dataset.target_width == 0 ? Fetch::kClass : 0, dataset.label_shape);
}

// As scikit-learn has them. A class that no training example has gets 1.
std::vector<float> balanced_weights(const Dataset& dataset, int classes, int ignored) {
  std::vector<double> counts(classes);
  const auto count = [&](int label) {
    if (label != ignored) ++counts.at(label);
  };
  if (dataset.target_width == 0) std::ranges::for_each(dataset.train.labels, count);
  for (const float target : dataset.train.targets)
    count(dataset.has_class_targets ? static_cast<int>(target) : target >= 0.5F ? 1 : 0);
  double total = 0;
  for (const double each : counts) total += each;
  const auto present = static_cast<double>(classes - std::ranges::count(counts, 0));
  std::vector<float> weights(classes);
  std::ranges::transform(counts, weights.begin(), [&](double each) {
    return each == 0 ? 1 : static_cast<float>(total / present / each);
  });
  return weights;
}

}  // namespace

std::vector<float> class_weights(const Job& job, const Dataset& dataset, int classes) {
  const LossSpec& settings = job.model.loss_settings;
  if (settings.is_balanced && dataset.train.count() == 0) {
    throw job.error("loss.weights", "balanced weights are counted from the training data, which is not read",
                    "list a weight for each class");
  }
  if (settings.is_balanced) return balanced_weights(dataset, classes, settings.ignored);
  if (std::ssize(settings.weights) != classes) {
    throw job.error("loss.weights",
                    fmt::format("found {}, and the model tells {} classes apart",
                                format_count(std::ssize(settings.weights), "weight"), classes),
                    "list one for each class, in order");
  }
  if (loss_of(job) == Loss::BinaryCrossEntropy && settings.weights[0] == 0)
    throw job.error("loss.weights", "the negative class's weight is 0", "give both classes a weight above 0");
  return settings.weights;
}

Loss loss_of(const Job& job) {
  const std::string& kind = job.model.loss;
  if (kind == kOwnLoss) return Loss::InGraph;
  if (kind == "mse") return Loss::SquaredError;
  return kind == "binary_cross_entropy" ? Loss::BinaryCrossEntropy : Loss::CrossEntropy;
}

Bindings bindings_of(const Job& job, Graph& graph, Dataset& dataset) {
  Bindings bindings{
      [&](const std::string& name, const Shape& /*wanted*/, bool as_integers) -> std::optional<ValueId> {
        const NamedArray* array = use_array(job, dataset, name, as_integers);
        return array != nullptr ? std::optional(fetch(graph, array->first, array->shape)) : std::nullopt;
      }};
  if (loss_of(job) == Loss::CrossEntropy && dataset.target_width > 1)
    bindings.positions = dataset.label_shape;
  if (loss_of(job) != Loss::CrossEntropy) bindings.targets = dataset.label_shape;
  return bindings;
}

namespace {

// With `is_trained`, many logits may be made a part at a time.
Objective named_objective(const Job& job, const Dataset& dataset, Graph& graph, ValueId output,
                          bool is_trained) {
  const LossSpec& settings = job.model.loss_settings;
  graph.set_layer("loss");
  if (loss_of(job) == Loss::SquaredError)
    return squared_error_objective(graph, output, fetch(graph, 0, {dataset.target_width}));
  if (loss_of(job) == Loss::BinaryCrossEntropy) {
    const std::vector<float> weights =
        settings.has_weights() ? class_weights(job, dataset, 2) : std::vector<float>{1, 1};
    return weighted_binary_objective(graph, output, fetch(graph, 0, {dataset.target_width}),
                                     weights[1] / weights[0]);
  }
  const Shape shape = graph.value(output).shape;
  LabelRules rules{kNoParameter, settings.smoothing, static_cast<float>(settings.ignored)};
  if (settings.has_weights())
    rules.weights =
        graph.add_constant({shape.back()}, class_weights(job, dataset, static_cast<int>(shape.back())));
  const ValueId labels = reshape(graph, add_labels(graph, dataset), {shape.begin(), shape.end() - 1});
  return is_trained ? cross_entropy(graph, output, labels, rules, job.local.batch)
                    : mean_of_tallies(graph, label_loss(graph, output, labels, rules));
}

ValueId add_function(const torch::Exported& loss, const Job& job, Dataset& dataset, Graph& graph,
                     ValueId input, const std::vector<torch::Traced>& results) {
  Bindings bindings = bindings_of(job, graph, dataset);
  bindings.array = [&, named = bindings.array](const std::string& name, const Shape& wanted,
                                               bool as_integers) {
    return name == "y" ? add_labels(graph, dataset) : named(name, wanted, as_integers);
  };
  graph.limit_batch(job.local.batch);
  return torch::add_exported_loss(graph, loss, results, input, bindings);
}

}  // namespace

void add_named_loss(const Job& job, const Dataset& dataset, Graph& graph, ValueId output) {
  const LossSpec& settings = job.model.loss_settings;
  const bool is_plain = !dataset.has_class_targets && !settings.has_weights() && settings.smoothing == 0 &&
                        settings.ignored < 0;
  if (is_plain) return graph.finish(output, loss_of(job));
  graph.finish(output, named_objective(job, dataset, graph, output, true));
}

void add_hook_loss(const torch::Exported& loss, const Job& job, Dataset& dataset, Graph& graph, ValueId input,
                   ValueId output, const std::vector<torch::Traced>& inputs) {
  const ValueId value = add_function(loss, job, dataset, graph, input, inputs);
  const ValueId tallies = named_objective(job, dataset, graph, output, false).tallies;
  graph.finish(output, {objective_of(graph, value, {}).loss, tallies});
}

OutputForm add_own_loss(const torch::Exported& loss, const Job& job, Dataset& dataset, Graph& graph,
                        ValueId input, const std::vector<torch::Traced>& results) {
  const ValueId value = add_function(loss, job, dataset, graph, input, results);
  graph.set_layer("loss");
  // The first result has an accuracy if it has a score for each class.
  std::optional<ValueId> scored = dataset.has_labels && dataset.classes > 0
                                      ? torch::with_classes_last(graph, results[0], dataset.label_shape)
                                      : std::nullopt;
  ValueId output = results[0].value;
  if (scored && graph.value(*scored).shape.back() >= dataset.classes) {
    output = *scored;
    const ValueId labels = add_labels(graph, dataset);
    const Shape ones(dataset.label_shape.size(), 1);
    const ValueId is_class = pair(graph, Pairing::AtLeast, labels, filled(graph, ones, 0));
    scored =
        label_loss(graph, *scored, where(graph, is_class, labels, filled(graph, ones, -1)), {.ignored = -1});
  } else {
    scored.reset();
  }
  graph.finish(output, objective_of(graph, value, scored));
  OutputForm form = output_form(job, dataset, scored ? static_cast<int>(graph.value(output).shape.back()) : 0,
                                graph.value(output).width());
  form.are_chances = results[0].logits || results[0].is_softmax;
  return form;
}

}  // namespace covey
