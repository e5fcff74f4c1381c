#include "model/import/torch/exported.h"

#include "base/checksum.h"

namespace covey::torch {

namespace {

uint64_t with_ops(const Exported& exported, uint64_t sum) {
  for (const StateEntry& entry : exported.state) {
    sum = checksum_of(entry.name + (entry.trained ? "+" : "-") + entry.same_as, sum);
  }
  for (const Node& node : exported.nodes) {
    sum = checksum_of(node.op, sum);
    for (const auto& [key, argument] : node.arguments) {
      sum = checksum_of(argument.numbers, checksum_of(key, sum));
      for (const std::string& name : argument.names) sum = checksum_of(name, sum);
    }
  }
  return sum;
}

}  // namespace

std::string Node::module() const {
  if (module_type.empty()) return "the model";
  return module_path.empty() ? module_type + ".forward" : module_path + " (" + module_type + ")";
}

std::string_view Node::name() const {
  if (op == kByModeOp) return "by_mode";
  std::string_view name = op;
  if (!name.starts_with("aten.")) return {};
  name.remove_prefix(std::string_view("aten.").size());
  if (name.size() > 5 && name.starts_with("__") && name.ends_with("__")) {
    return name.substr(0, name.size() - 2).substr(is_in_place() ? 3 : 2);
  }
  if (is_in_place()) name.remove_suffix(1);
  return name;
}

bool Node::is_in_place() const {
  return op.ends_with("__") ? op.starts_with("aten.__i") : op.ends_with('_');
}

bool Node::has_no_effect() const {
  return outputs.empty() &&
         (op.starts_with("aten._assert") || op.starts_with("aten.sym_") || op.starts_with("_operator."));
}

uint64_t Exported::fingerprint() const {
  uint64_t sum = 0;
  for (const TensorInfo& tensor : tensors.entries()) sum = checksum(tensors.bytes(tensor), sum);
  return with_ops(*this, sum);
}

uint64_t Exported::structure() const {
  uint64_t sum = 0;
  for (const StateEntry& entry : state) {
    if (!entry.same_as.empty()) continue;
    const TensorInfo& tensor = tensors.at(entry.name);
    sum = checksum_of(tensor.shape, sum);
    // The graph keeps its own copy of these.
    if (!entry.saved || tensor.type != kFloat32) sum = checksum(tensors.bytes(tensor), sum);
  }
  return with_ops(*this, sum);
}

}  // namespace covey::torch
