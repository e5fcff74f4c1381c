#include "model/import/torch/translate.h"

#include <algorithm>

#include "base/text.h"
#include "model/import/torch/call.h"
#include "model/import/torch/spelt_out.h"
#include "model/unsupported.h"

namespace covey::torch {
namespace {

constexpr size_t kMostListed = 8;

const std::function<void(Call&)>* translator_of(const Node& node) {
  static const Translators table = [] {
    Translators all;
    for (Translators part :
         {indexing_translators(), layer_translators(), logic_translators(), loss_translators(),
          math_translators(), product_translators(), recurrent_translators(), reduction_translators(),
          region_translators(), view_translators(), window_translators()})
      all.merge(part);
    return all;
  }();
  const auto found = table.find(node.name());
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
      "replace them (docs/models.md lists the supported ops)");
}

void refuse_lost_backward(const Exported& exported) {
  // The last, since a call's arguments come before it and share its line.
  for (auto node = exported.nodes.rbegin(); node != exported.nodes.rend(); ++node) {
    if (node->lost_backward.empty()) continue;
    throw bad_input(fmt::format("{}: {} has {}, whose backward an export drops", exported.origin,
                                node->module(), node->lost_backward),
                    "compute that gradient with plain ops and detach()");
  }
}

Translation translate_nodes(const BatchRules& rules, const Exported& exported,
                            const std::vector<Traced>& inputs) {
  Graph& graph = rules.graph();
  Translation translation;
  Scope scope(graph, exported);
  for (size_t index = 0; index < inputs.size(); ++index) scope.define(exported.inputs[index], inputs[index]);
  for (size_t index = 0; index < exported.nodes.size(); ++index) {
    const std::optional<Node> joined = as_one_op(std::span(exported.nodes).first(index + 1));
    const Node& node = joined ? *joined : exported.nodes[index];
    if (node.has_no_effect()) continue;
    graph.set_layer(rules.is_loss() ? "loss" : node.module_path.empty() ? node.module() : node.module_path);
    try {
      Call call(rules, scope, exported, node, translation.warnings);
      call.require_plain_batch();
      call.require_known_axes();
      (*translator_of(node))(call);
      call.require_all_read();
    } catch (const Error& error) {
      std::string_view problem = error.what();
      if (problem.starts_with("model: ")) problem.remove_prefix(std::string_view("model: ").size());
      throw Error(error.exit_status(),
                  fmt::format("{}: {} in {}: {}", exported.origin, node.op,
                              rules.is_loss() ? "the loss" : node.module(), problem),
                  error.hint());
    }
  }
  graph.set_layer("");
  for (const std::string& name : exported.outputs) {
    if (translation.results.emplace_back(scope.read(name)).batch_outer > 1) {
      throw mixes_examples(exported.origin +
                           " returns a view in which the batch is folded behind another axis");
    }
  }
  translation.returns_probabilities = scope.holds_probabilities(translation.results.at(0).value);
  // Such a graph holds the layers twice, and once in eval mode on purpose.
  if (std::ranges::count(exported.nodes, kByModeOp, &Node::op) > 0)
    translation.warnings.erase(kEvalModeWarning);
  return translation;
}

}  // namespace

void require_translatable(const Exported& exported) {
  within_engine_limits([&] {
    refuse_unknown_ops(exported);
    refuse_lost_backward(exported);
  });
}

Translation translate(const BatchRules& rules, const Exported& exported, const std::vector<Traced>& inputs) {
  return within_engine_limits([&] { return translate_nodes(rules, exported, inputs); });
}

}  // namespace covey::torch
