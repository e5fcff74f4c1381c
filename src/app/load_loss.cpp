#include "app/load_loss.h"

#include <algorithm>

#include "base/text.h"
#include "base/units.h"
#include "data/named_arrays.h"
#include "job/site_file.h"
#include "model/instructions/examples.h"
#include "model/losses.h"

namespace covey {
namespace {

ValueId add_labels(Graph& graph, const Dataset& dataset) {
  return fetch(graph, dataset.target_width == 0 ? Fetch::kClass : 0, dataset.label_shape);
}

void require_usable(const DataSpec& data, const NamedArray& array, const std::string& name) {
  if (data.site && std::ranges::count(data.allowed_arrays, array.key, array_key) == 0) {
    throw Misfit(
        bad_input(fmt::format("the job's model reads the array {} of this site's data", in_quotes(name)),
                  "if it may, list the name under allow.arrays in the site's file"),
        "the job's model reads an array that its allow.arrays does not list");
  }
  if (data.transform.moves_pixels() &&
      std::ranges::count_if(array.shape, [](int64_t side) { return side > 1; }) > 1) {
    throw bad_input(
        fmt::format("data: crops and flips move only the images, and the array {} has shape {} for each",
                    in_quotes(name), to_string(array.shape)),
        "remove data.augment and data.center_crop, or make the array a channel of x");
  }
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
  return settings.weights;
}

}  // namespace

Loss loss_of(const Job& job) {
  const std::string& kind = job.model.loss;
  if (kind == kOwnLoss) return Loss::InGraph;
  if (kind == "mse") return Loss::SquaredError;
  return kind == "binary_cross_entropy" ? Loss::BinaryCrossEntropy : Loss::CrossEntropy;
}

torch::Bindings bindings_of(const Job& job, Graph& graph, Dataset& dataset) {
  torch::Bindings bindings{
      [&](const std::string& name, const torch::TensorFacts& facts) -> std::optional<ValueId> {
        const NamedArray* array = ask_for_array(dataset, name, !facts.type.is_real());
        if (array == nullptr) return std::nullopt;
        require_usable(job.data, *array, name);
        return fetch(graph, array->first, array->shape);
      }};
  if (loss_of(job) == Loss::CrossEntropy && dataset.target_width > 1)
    bindings.positions = dataset.label_shape;
  if (loss_of(job) != Loss::CrossEntropy) bindings.targets = dataset.label_shape;
  return bindings;
}

void add_named_loss(const Job& job, const Dataset& dataset, Graph& graph, ValueId output) {
  const LossSpec& settings = job.model.loss_settings;
  const Loss loss = loss_of(job);
  const bool is_plain = !dataset.has_class_targets && !settings.has_weights() && settings.smoothing == 0 &&
                        settings.ignored < 0;
  if (is_plain) return graph.finish(output, loss);
  graph.set_layer("loss");
  if (loss == Loss::BinaryCrossEntropy) {
    const std::vector<float> weights = class_weights(job, dataset, 2);
    if (weights[0] == 0)
      throw job.error("loss.weights", "the negative class's weight is 0",
                      "give both classes a weight above 0");
    return graph.finish(output,
                        weighted_binary_objective(graph, output, fetch(graph, 0, {dataset.target_width}),
                                                  weights[1] / weights[0]));
  }
  const Shape shape = graph.value(output).shape;
  LabelRules rules{kNoParameter, settings.smoothing, static_cast<float>(settings.ignored)};
  if (settings.has_weights())
    rules.weights =
        graph.add_constant({shape.back()}, class_weights(job, dataset, static_cast<int>(shape.back())));
  const ValueId labels = reshape(graph, add_labels(graph, dataset), {shape.begin(), shape.end() - 1});
  graph.finish(output, mean_of_tallies(graph, label_loss(graph, output, labels, rules)));
}

void add_own_loss(const torch::Exported& loss, const Job& job, Dataset& dataset, Graph& graph, ValueId input,
                  const std::vector<torch::Traced>& results) {
  torch::Bindings bindings = bindings_of(job, graph, dataset);
  bindings.array = [&, named = bindings.array](const std::string& name, const torch::TensorFacts& facts) {
    return name == "y" ? add_labels(graph, dataset) : named(name, facts);
  };
  const ValueId value = torch::add_exported_loss(graph, loss, results, input, bindings);
  graph.set_layer("loss");
  // The first result has an accuracy if it has a score for each class.
  std::optional<ValueId> scored = dataset.has_labels && dataset.classes > 0
                                      ? torch::with_classes_last(graph, results[0], dataset.label_shape)
                                      : std::nullopt;
  if (scored && graph.value(*scored).shape.back() >= dataset.classes) {
    const ValueId labels = add_labels(graph, dataset);
    const Shape ones(dataset.label_shape.size(), 1);
    const ValueId is_class = pair(graph, Pairing::AtLeast, labels, filled(graph, ones, 0));
    scored =
        label_loss(graph, *scored, where(graph, is_class, labels, filled(graph, ones, -1)), {.ignored = -1});
  } else {
    scored.reset();
  }
  graph.finish(results[0].value, objective_of(graph, value, scored));
}

}  // namespace covey
