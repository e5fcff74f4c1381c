#include "model/import/keras/import.h"

#include <algorithm>

#include "base/text.h"
#include "base/units.h"
#include "model/import/keras/walk.h"

namespace covey::keras {
namespace {

constexpr int64_t kAnySize = -1;

Shape wanted_shape(const Json& input) {
  Shape shape;
  const Json& stated = input.at("batch_shape");
  for (size_t axis = 1; axis < stated.size(); ++axis)
    shape.push_back(stated[axis].is_null() ? kAnySize : stated[axis].get<int64_t>());
  return shape;
}

// The data's first input has its channels first, or is a grey image. A named array is as it was saved.
ValueId fit_input(Graph& graph, ValueId value, bool has_channels_first, const Shape& wanted) {
  const Shape given = graph.value(value).shape;
  if (has_channels_first && given.size() >= 3)
    value = moved(graph, value, 0, static_cast<int>(given.size()) - 1);
  const Shape shape = graph.value(value).shape;
  const auto fits = [&](const Shape& sizes) {
    return std::ranges::equal(
        sizes, wanted, [](int64_t size, int64_t stated) { return stated == kAnySize || stated == size; });
  };
  Shape with_channel = shape;
  with_channel.push_back(1);
  for (const Shape& sizes : {shape, without_ones(shape), with_channel}) {
    if (fits(sizes)) return reshape(graph, value, sizes);
  }
  if (std::ranges::all_of(wanted, [](int64_t size) { return size >= 1; }) && reshapes_plainly(shape, wanted))
    return reshape(graph, value, wanted);
  throw bad_input(
      fmt::format("it takes examples of shape {}, and the data's have shape {}", to_string(wanted),
                  to_string(shape)),
      "make them agree, after any crop; if the data has its channels first, set data.layout: nchw");
}

Results bind_inputs(Translation& translation, const std::vector<Json>& layers, const Bindings& bindings) {
  Graph& graph = translation.graph;
  if (layers.empty()) throw bad_input("it was saved before it was built", "start the model with keras.Input");
  Results inputs;
  std::optional<std::string> unnamed;
  for (const Json& layer : layers) {
    const std::string name = layer.at("name");
    const Shape wanted = wanted_shape(layer);
    const bool as_integers = layer.value("dtype", "").find("int") != std::string::npos;
    const std::optional<ValueId> named =
        layers.size() > 1 ? bindings.array(name, wanted, as_integers) : std::nullopt;
    if (!named && unnamed) throw unnamed_inputs("it", *unnamed, name);
    if (!named) unnamed = name;
    inputs.push_back({fit_input(graph, named.value_or(translation.first_input), !named, wanted)});
    if (!named) translation.imported.first_input = inputs.back().value;
  }
  return inputs;
}

ValueId as_logits(Translation& translation, const Tensor& result, Loss loss,
                  std::optional<bool> from_logits) {
  Graph& graph = translation.graph;
  std::set<std::string>& warnings = translation.imported.warnings;
  if (loss == Loss::SquaredError) return result.value;
  if (!result.holds_probabilities && from_logits == false && loss == Loss::CrossEntropy)
    warnings.insert(
        "the model was compiled for probabilities, and has no softmax; its output is taken as logits, unlike "
        "in Keras");
  if (result.logits && !result.is_softmax && loss == Loss::CrossEntropy)
    warnings.insert(
        "the model ends in a sigmoid, and the loss is cross_entropy, which takes a softmax of its logits");
  if (result.logits && (loss == Loss::CrossEntropy || !result.is_softmax)) return *result.logits;
  if (!result.holds_probabilities || from_logits == true) return result.value;
  // As Keras clips them.
  const ValueId chances = apply(graph, result.value, {Curve::Kind::Clamp, 1e-7F, 1 - 1e-7F});
  const ValueId logarithms = apply(graph, chances, {Curve::Kind::Log});
  if (loss == Loss::CrossEntropy) return logarithms;
  return add(graph, logarithms,
             apply(graph, apply(graph, chances, {Curve::Kind::Affine, -1}), {Curve::Kind::Log1p}), -1);
}

// `shape` is that of the model's output, which its logits may not have.
ValueId bind_output(Graph& graph, ValueId output, const Shape& shape, Loss loss, const Bindings& bindings) {
  Shape wanted{element_count(shape)};
  if (loss == Loss::CrossEntropy) {
    wanted = bindings.positions.value_or(Shape());
    wanted.push_back(shape.empty() ? 1 : shape.back());
    if (without_ones(wanted) != without_ones(shape)) {
      throw bad_input(fmt::format("it returns shape {} for each example, whose labels have shape {}",
                                  to_string(shape), to_string(bindings.positions.value_or(Shape()))),
                      "return the labels' axes, and then one for the classes; give each position its class's "
                      "number, not a one-hot row; "
                      "soft labels or several targets need another `loss`");
    }
  }
  require_targets_shape(shape, bindings, "it");
  return arrange(graph, reshape(graph, output, wanted), Layout::row_major(wanted));
}

Imported add_model(Graph& graph, const Saved& saved, Loss loss, const Bindings& bindings) {
  const Json model = Json::parse(saved.config);
  Imported imported;
  Translation translation{graph, imported, graph.output(), saved.is_before_3_16};
  const Results inputs = bind_inputs(translation, input_layers(model), bindings);
  const Results results = walk_model(translation, model, inputs);
  graph.set_layer("");
  imported.arrays = translation.weights.finish();
  imported.embeds = imported.embeds && inputs.size() == 1;
  for (const Tensor& result : results) {
    if (result.mask)
      throw unhonoured("its output has a mask, by which Keras would weigh the loss",
                       "set mask_zero=False, and give padding the label loss.ignore");
    imported.results.push_back(result.value);
  }
  if (results.empty() || (results.size() > 1 && loss != Loss::InGraph)) {
    throw bad_input(fmt::format("it returns {}, and the job's loss takes one",
                                format_count(std::ssize(results), "tensor")),
                    "return one, or give a function that takes them all, as loss: FILE.py:FUNCTION");
  }
  const Tensor& first = results[0];
  imported.returns_probabilities = first.logits.has_value();
  imported.output = loss == Loss::InGraph
                        ? first.value
                        : bind_output(graph, as_logits(translation, first, loss, saved.from_logits),
                                      graph.value(first.value).shape, loss, bindings);
  return imported;
}

}  // namespace

Imported add_saved(Graph& graph, const Saved& saved, Loss loss, const Bindings& bindings) {
  const auto damaged = [&](const std::exception& problem) {
    return bad_input(fmt::format("{} is damaged: its config.json cannot be followed: {}", saved.origin,
                                 printable(problem.what())),
                     "save the model again");
  };
  try {
    return add_model(graph, saved, loss, bindings);
  } catch (const Error& error) {
    throw Error(error.exit_status(), fmt::format("{}: {}", saved.origin, error.what()), error.hint());
  } catch (const Json::exception& problem) {
    throw damaged(problem);
  } catch (const std::out_of_range& problem) {
    throw damaged(problem);
  }
}

}  // namespace covey::keras
