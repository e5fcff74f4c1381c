#include "model/import/torch/import.h"

#include <algorithm>

#include "base/text.h"
#include "base/units.h"
#include "model/import/torch/call.h"

namespace covey::torch {
namespace {

constexpr size_t kMostListed = 8;

const std::function<void(Call&)>* translator_of(const Node& node) {
  static const Translators table = [] {
    Translators all = layer_translators();
    for (Translators part : {math_translators(), view_translators(), region_translators()}) all.merge(part);
    return all;
  }();
  std::string_view name = node.op;
  if (!name.starts_with("aten.")) return nullptr;
  name.remove_prefix(std::string_view("aten.").size());
  if (name.ends_with('_')) name.remove_suffix(1);
  const auto found = table.find(name);
  return found == table.end() ? nullptr : &found->second;
}

void refuse_unknown_ops(const Exported& exported) {
  std::map<std::string, std::vector<std::string>> modules;
  for (const Node& node : exported.nodes) {
    if (node.has_no_effect() || translator_of(node) != nullptr) continue;
    std::vector<std::string>& places = modules[node.op];
    if (std::ranges::count(places, node.module()) == 0) places.push_back(node.module());
  }
  if (modules.empty()) return;
  std::vector<std::string> entries;
  for (auto& [op, places] : modules) {
    if (places.size() > kMostListed) {
      const size_t more = places.size() - kMostListed;
      places.resize(kMostListed);
      places.push_back(fmt::format("{} more", more));
    }
    const bool no_grad = op.ends_with("wrap_with_set_grad_enabled");
    entries.push_back(fmt::format(
        "{} in {}",
        no_grad ? "torch.no_grad() (use requires_grad_(False) or detach())" : printable(op.substr(0, 100)),
        join(places)));
  }
  throw bad_input(
      fmt::format("{} has ops that the native engine cannot train: {}", exported.origin, join(entries, "; ")),
      "replace them (docs/models.md lists the supported ops), or train the model with your own script "
      "through trainer.command");
}

void refuse_lost_backward(const Exported& exported) {
  // The last, since a call's arguments come before it and share its line.
  for (auto node = exported.nodes.rbegin(); node != exported.nodes.rend(); ++node) {
    if (node->lost_backward.empty()) continue;
    throw bad_input(fmt::format("{}: {} has {}, whose backward an export drops", exported.origin,
                                node->module(), node->lost_backward),
                    "give the module itself through FILE.py:FUNCTION, so that Covey can compare its "
                    "gradients, or train it with "
                    "your own script through trainer.command");
  }
}

const TensorFacts& input_of(const Exported& exported) {
  if (exported.inputs.size() != 1 || exported.outputs.size() != 1) {
    throw bad_input(
        fmt::format("{} takes {} and returns {}; the native engine needs one of each", exported.origin,
                    format_count(std::ssize(exported.inputs), "tensor"), exported.outputs.size()),
        "wrap the model so that it takes the examples and returns the logits, or use trainer.command");
  }
  const auto found = exported.facts.find(exported.inputs[0]);
  if (found == exported.facts.end() || found->second.shape.empty() || found->second.shape[0] < 1 ||
      found->second.shape[0] > 1 << 20) {
    throw bad_input(exported.origin + " was not exported with a batch of examples",
                    "export it with an example such as torch.zeros(2, 3, 32, 32)");
  }
  return found->second;
}

Shape without_ones(Shape shape) {
  std::erase(shape, 1);
  return shape;
}

// The data as the program's input: reshaped if either is flat or only axes of size 1 differ, or
// channels-last.
Traced bind_input(Graph& graph, const Exported& exported) {
  Shape wanted(input_of(exported).shape.begin() + 1, input_of(exported).shape.end());
  ValueId value = graph.output();
  const Shape given = graph.value(value).shape;
  const bool either_flat = without_ones(given).size() <= 1 || without_ones(wanted).size() <= 1;
  if (without_ones(given) != without_ones(wanted) &&
      !(either_flat && element_count(given) == element_count(wanted))) {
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

ValueId bind_output(const BatchRules& rules, const Traced& result, Loss loss, const std::string& origin,
                    Imported& imported) {
  const Shape shape = rules.shape(result);
  const bool by_example = result.batch_axis != kNoAxis &&
                          element_count({shape.begin(), shape.begin() + result.batch_axis + 1}) == 1;
  if (!by_example || (loss == Loss::CrossEntropy && without_ones(shape).size() > 1)) {
    throw bad_input(fmt::format("{} returns shape {} for a batch of {}", origin,
                                to_string(rules.exported_shape(result)), rules.batch()),
                    "return one row for each example, [batch, outputs]");
  }
  if (loss == Loss::CrossEntropy && result.logits) {
    imported.warnings.insert(
        "the model ends in a sigmoid, and cross_entropy takes logits; return those, or set loss: "
        "binary_cross_entropy");
  }
  if (loss == Loss::CrossEntropy && result.is_softmax) {
    imported.warnings.insert(
        "the model ends in a softmax, and cross_entropy applies another; return logits, or log_softmax");
  }
  const ValueId value =
      loss == Loss::BinaryCrossEntropy ? result.logits.value_or(result.value) : result.value;
  const Shape row{element_count(shape)};
  return arrange(rules.graph(), reshape(rules.graph(), value, row), Layout::row_major(row));
}

}  // namespace

Imported add_exported(Graph& graph, const Exported& exported, Loss loss) {
  refuse_unknown_ops(exported);
  refuse_lost_backward(exported);
  const Shape given = graph.value(graph.output()).shape;
  const Traced input = bind_input(graph, exported);
  const BatchRules rules(graph, input_of(exported).shape[0]);
  Imported imported;
  imported.takes_integers = !input_of(exported).type.is_real();
  imported.takes_signals = given.size() == 3 && given[0] == 1 && given[1] > 1 && rules.rank(input) == 3;
  Scope scope(graph, exported);
  scope.define(exported.inputs[0], input);
  for (const Node& node : exported.nodes) {
    if (node.has_no_effect()) continue;
    graph.set_layer(node.module_path.empty() ? node.module() : node.module_path);
    try {
      Call call(rules, scope, exported, node, imported.warnings);
      call.require_known_axes();
      (*translator_of(node))(call);
      call.require_all_read();
      imported.casts_inputs =
          imported.casts_inputs || (node.op == "aten.embedding" && !imported.takes_integers);
    } catch (const Error& error) {
      std::string_view problem = error.what();
      if (problem.starts_with("model: ")) problem.remove_prefix(std::string_view("model: ").size());
      throw Error(error.exit_status(),
                  fmt::format("{}: {} in {}: {}", exported.origin, node.op, node.module(), problem),
                  error.hint());
    }
  }
  graph.set_layer("");
  const Traced result = scope.read(exported.outputs[0]);
  if (loss == Loss::BinaryCrossEntropy && !result.logits && scope.holds_probabilities(result.value)) {
    throw bad_input(exported.origin + " returns probabilities, but its last op is not a sigmoid",
                    "binary_cross_entropy works on logits: return those, or apply the sigmoid last");
  }
  imported.output = bind_output(rules, result, loss, exported.origin, imported);
  return imported;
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
