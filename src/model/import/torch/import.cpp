#include "model/import/torch/import.h"

#include <algorithm>
#include <numeric>

#include "base/text.h"
#include "base/units.h"
#include "model/import/torch/translate.h"
#include "model/unsupported.h"

namespace covey::torch {
namespace {

// A loss is exported as a function of a dict of this name.
constexpr std::string_view kLossPrefix = "tensors_";
constexpr std::string_view kBatchSizeInput = "tensors_batch_size";

const TensorFacts& facts_of_input(const Exported& exported, size_t index) {
  const auto found =
      index < exported.inputs.size() ? exported.facts.find(exported.inputs[index]) : exported.facts.end();
  if (found == exported.facts.end() || found->second.shape.empty() || found->second.shape[0] < 1 ||
      found->second.shape[0] > 1 << 20) {
    throw bad_input(exported.origin + " was not exported with a batch of examples",
                    "export it with an example such as torch.zeros(2, 3, 32, 32)");
  }
  return found->second;
}

// The data as the program's input: reshaped if either is flat or only axes of size 1 differ, or
// channels-last.
Traced bind_input(Graph& graph, ValueId value, const Exported& exported, const TensorFacts& facts) {
  Shape wanted(facts.shape.begin() + 1, facts.shape.end());
  const Shape given = graph.value(value).shape;
  if (!reshapes_plainly(given, wanted)) {
    if (given.size() != 3 || wanted != Shape{given[1], given[2], given[0]}) {
      throw bad_input(
          fmt::format("{} was exported for examples of shape {}, and the data's have shape {}",
                      exported.origin, to_string(wanted), to_string(given)),
          "export it with an example of the data's shape, after any crop, and with the batch first");
    }
    value = permute(graph, value, {1, 2, 0});
  }
  wanted.insert(wanted.begin(), 1);
  return {reshape(graph, value, wanted), 0};
}

// One input may have a name that the data lacks, and takes the data's first. Returns that one's facts, if
// any.
const TensorFacts* bind_inputs(const BatchRules& rules, const Exported& exported, ValueId first,
                               const Bindings& bindings, std::vector<Traced>& inputs) {
  const TensorFacts* unnamed = nullptr;
  std::string unknown;
  while (inputs.size() < exported.inputs.size() && exported.inputs[inputs.size()] != kBatchSizeInput) {
    const TensorFacts& facts = facts_of_input(exported, inputs.size());
    std::string name = exported.inputs[inputs.size()];
    if (rules.is_loss() && name.starts_with(kLossPrefix)) name.erase(0, kLossPrefix.size());
    if (facts.shape[0] != rules.batch()) {
      throw bad_input(
          fmt::format("{}: its input {} does not have the batch first", exported.origin, in_quotes(name)),
          "give every input a row for each example");
    }
    const std::optional<ValueId> named =
        bindings.array && exported.inputs.size() > 1
            ? bindings.array(name, {facts.shape.begin() + 1, facts.shape.end()}, !facts.type.is_real())
            : std::nullopt;
    if (!named) {
      if (unnamed != nullptr) throw unnamed_inputs(exported.origin, unknown, name);
      unnamed = &facts;
      unknown = name;
    }
    inputs.push_back(bind_input(rules.graph(), named.value_or(first), exported, facts));
  }
  return unnamed;
}

// 0 after a product of two tensors, any of whose axes could hold the classes.
int64_t outputs_of_last_layer(const Graph& graph) {
  int64_t outputs = 0;
  for (const auto& op : graph.ops()) {
    const Shape& shape = graph.value(op->output).shape;
    if (op->kind.ends_with("linear")) outputs = shape.back();
    if (op->kind.ends_with("conv")) outputs = shape.end()[-3];
    if (op->kind == "contract") outputs = 0;
  }
  return outputs;
}

ValueId bind_positions(const BatchRules& rules, const Traced& result, const Shape& positions,
                       const std::string& origin) {
  if (const std::optional<ValueId> logits = with_classes_last(rules.graph(), result, positions))
    return *logits;
  throw bad_input(
      fmt::format("{} returns shape {} for a batch of {}, and each example's labels have shape {}", origin,
                  to_string(rules.exported_shape(result)), rules.batch(), to_string(positions)),
      "return the labels' axes and one more, for the classes, of another size or made by the last layer; "
      "one-hot labels need a single 1 in each row, "
      "and several targets another `loss`");
}

ValueId bind_output(const BatchRules& rules, const Traced& result, Loss loss, const std::string& origin) {
  const Shape shape = rules.shape(result);
  const bool by_example = result.batch_axis != kNoAxis &&
                          element_count({shape.begin(), shape.begin() + result.batch_axis + 1}) == 1;
  if (!by_example || (loss == Loss::CrossEntropy && without_ones(shape).size() > 1)) {
    throw bad_input(
        fmt::format("{} returns shape {} for a batch of {}", origin, to_string(rules.exported_shape(result)),
                    rules.batch()),
        "return one row for each example, [batch, outputs], or give the data a label for each position");
  }
  const ValueId value =
      loss == Loss::BinaryCrossEntropy ? result.logits.value_or(result.value) : result.value;
  const Shape row{element_count(shape)};
  return arrange(rules.graph(), reshape(rules.graph(), value, row), Layout::row_major(row));
}

void warn_of_probabilities(const Traced& result, Imported& imported) {
  if (result.logits) {
    imported.warnings.insert(
        "the model ends in a sigmoid, and cross_entropy takes logits; return those, or set loss: "
        "binary_cross_entropy");
  }
  if (result.is_softmax) {
    imported.warnings.insert(
        "the model ends in a softmax, and cross_entropy applies another; return logits, or log_softmax");
  }
}

ValueId translate_on_whole_batch(const BatchRules& rules, const Exported& exported,
                                 std::vector<Traced> inputs) {
  // A prime beyond any size, so that no axis is taken for the batch's.
  constexpr int64_t kNoBatch = INT32_MAX;
  Graph& graph = rules.graph();
  for (Traced& input : inputs) {
    if (input.batch_axis == kNoAxis) continue;
    if (input.batch_axis != 0 || rules.shape(input)[0] != 1) {
      throw Unsupported(bad_input(
          exported.origin + " compares examples, and a result of the model does not have the batch first",
          "return each with a row for each example"));
    }
    input = {all_examples(graph, input.value, static_cast<int>(rules.batch()))};
  }
  inputs.push_back({batch_size(graph, {})});
  return translate(BatchRules(graph, kNoBatch, true), exported, inputs).results[0].value;
}

}  // namespace

std::optional<ValueId> with_classes_last(Graph& graph, const Traced& result, const Shape& positions) {
  const Shape whole = graph.value(result.value).shape;
  if (result.batch_axis == kNoAxis) return std::nullopt;
  const Shape shape = without_ones(whole);
  const ValueId logits = with_strides(graph, reshape(graph, result.value, shape));
  const Shape strides = graph.value(logits).layout.strides(shape).value();
  std::vector<int> fitting;
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    Shape rest = shape;
    rest.erase(rest.begin() + axis);
    if (rest == without_ones(positions)) fitting.push_back(axis);
  }
  // Where sizes coincide, it is the axis that the last layer made, which is innermost in memory.
  if (fitting.size() > 1) {
    const int64_t made = outputs_of_last_layer(graph);
    std::erase_if(fitting, [&](int axis) { return strides[axis] != 1 || shape[axis] != made; });
  }
  if (fitting.empty()) return std::nullopt;
  std::vector<int> order(shape.size());
  std::iota(order.begin(), order.end(), 0);
  std::rotate(order.begin() + fitting[0], order.begin() + fitting[0] + 1, order.end());
  Shape wanted = positions;
  wanted.push_back(shape[fitting[0]]);
  return reshape(graph, permute(graph, logits, order), wanted);
}

Imported add_exported(Graph& graph, const Exported& exported, Loss loss, const Bindings& bindings) {
  require_translatable(exported);
  if (exported.outputs.empty() ||
      (exported.outputs.size() > 1 && loss != Loss::InGraph && !bindings.logits)) {
    throw bad_input(
        fmt::format("{} returns {}, and the job's loss takes one", exported.origin,
                    format_count(std::ssize(exported.outputs), "tensor")),
        "return the logits alone, or give a function that takes them all, as loss: FILE.py:FUNCTION");
  }
  const Shape given = graph.value(graph.output()).shape;
  const BatchRules rules(graph, facts_of_input(exported, 0).shape[0]);
  std::vector<Traced> inputs;
  const TensorFacts* first = bind_inputs(rules, exported, graph.output(), bindings, inputs);
  Translation translation = translate(rules, exported, inputs);
  const Traced result = translation.results.at(bindings.logits.value_or(0));
  Imported imported{result.value, std::move(translation.results)};
  imported.warnings = std::move(translation.warnings);
  for (size_t index = 0; index < inputs.size(); ++index) {
    if (&facts_of_input(exported, index) == first)
      imported.first_input = rules.without_axis(inputs[index], 0).value;
  }
  imported.takes_integers = first != nullptr && !first->type.is_real();
  imported.takes_signals =
      first != nullptr && given.size() == 3 && given[0] == 1 && given[1] > 1 && first->shape.size() == 3;
  imported.casts_inputs = !imported.takes_integers && inputs.size() == 1 &&
                          std::ranges::count(exported.nodes, "aten.embedding", &Node::op) > 0;
  if (loss == Loss::InGraph) return imported;
  if (loss == Loss::BinaryCrossEntropy && !result.logits && translation.returns_probabilities) {
    throw bad_input(exported.origin + " returns probabilities, but its last op is not a sigmoid",
                    "binary_cross_entropy works on logits: return those, or apply the sigmoid last");
  }
  require_targets_shape(rules.shape(result), bindings, exported.origin);
  if (loss == Loss::CrossEntropy) warn_of_probabilities(result, imported);
  imported.output = bindings.positions ? bind_positions(rules, result, *bindings.positions, exported.origin)
                                       : bind_output(rules, result, loss, exported.origin);
  return imported;
}

ValueId add_exported_loss(Graph& graph, const Exported& exported, const std::vector<Traced>& results,
                          ValueId first_input, const Bindings& bindings) {
  require_translatable(exported);
  ensure(exported.inputs.size() >= results.size() && exported.outputs.size() == 1,
         "a loss takes the model's results, and gives one");
  const size_t batched =
      std::ranges::find_if(results, [](const Traced& result) { return result.batch_axis != kNoAxis; }) -
      results.begin();
  if (batched == results.size())
    throw bad_input("the model's output does not depend on its input", "check its forward method");
  const int axis = results[batched].batch_axis;
  const BatchRules rules(graph,
                         exported.facts.at(exported.inputs[batched]).shape.at(axis) /
                             graph.value(results[batched].value).shape[axis],
                         true);
  std::vector<Traced> inputs = results;
  bind_inputs(rules, exported, first_input, bindings, inputs);
  return inputs.size() < exported.inputs.size() ? translate_on_whole_batch(rules, exported, inputs)
                                                : translate(rules, exported, inputs).results[0].value;
}

Tensors exported_weights(const Exported& exported) {
  Tensors weights;
  for (const StateEntry& entry : exported.state) {
    if (!entry.saved) continue;
    const TensorInfo& tensor = exported.tensors.at(entry.same_as.empty() ? entry.name : entry.same_as);
    std::ranges::copy(exported.tensors.bytes(tensor),
                      weights.add(entry.name, tensor.type, tensor.shape).begin());
  }
  return weights;
}

}  // namespace covey::torch
