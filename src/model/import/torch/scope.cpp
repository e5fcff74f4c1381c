#include "model/import/torch/scope.h"

#include "base/text.h"

namespace covey::torch {
namespace {

using Role = Parameter::Role;

constexpr int kMostValues = 50000;

}  // namespace

Scope::Scope(Graph& graph, const Exported& exported) : graph_(graph), exported_(exported) {
  std::map<std::string, Binding*> by_name;
  for (const StateEntry& entry : exported.state) {
    if (entry.same_as.empty()) {
      by_name[entry.name] = &add(entry.input, {.parameter = add_state(entry)});
      continue;
    }
    const Binding* first = names_[entry.input] = by_name.at(entry.same_as);
    if (entry.saved && !graph.parameter(first->parameter).constant.empty()) {
      throw unsupported(
          fmt::format("{}: {} is also a buffer that is not saved", exported.origin, in_quotes(entry.name)));
    }
  }
}

ParameterId Scope::add_state(const StateEntry& entry) {
  const TensorInfo& tensor = exported_.tensors.at(entry.name);
  if (!entry.saved) return add_constant(entry.name, tensor);
  if (entry.trained && tensor.type != kFloat32) {
    throw bad_input(fmt::format("{}: {} is {}, and Covey trains float32 weights", exported_.origin,
                                in_quotes(entry.name), to_string(tensor.type)),
                    "export model.float()");
  }
  std::vector<std::string> aliases;
  for (const StateEntry& other : exported_.state) {
    if (other.saved && other.same_as == entry.name) aliases.push_back(other.name);
  }
  const bool on_host = tensor.type != kFloat32 || element_count(tensor.shape) == 0;
  return graph_.add_parameter({.name = entry.name,
                               .shape = tensor.shape,
                               .role = on_host         ? Role::OnHost
                                       : entry.trained ? Role::Trained
                                                       : Role::Frozen,
                               .type = tensor.type,
                               .aliases = std::move(aliases)});
}

ParameterId Scope::add_constant(const std::string& name, const TensorInfo& tensor) {
  std::vector<float> values(element_count(tensor.shape));
  convert(tensor.type, exported_.tensors.bytes(tensor).data(), std::span(values));
  return graph_.add_parameter(
      {.name = name, .shape = tensor.shape, .role = Role::Frozen, .constant = std::move(values)});
}

Scope::Binding& Scope::add(const std::string& name, Binding binding) {
  Binding& added = bindings_.emplace_back(std::move(binding));
  added.root = added.base != nullptr ? added.base->root : &added;
  names_[name] = &added;
  return added;
}

Scope::Binding& Scope::find(const std::string& name) {
  if (!names_.contains(name)) {
    throw unsupported(fmt::format("it uses {}, which Covey does not compute", in_quotes(name)));
  }
  return *names_.at(name);
}

void Scope::define(const std::string& name, const Traced& tensor) {
  add(name, {tensor});
}

void Scope::define_view(const std::string& name, const std::string& base, ViewRule rule) {
  // Read at once, so that any error is this op's.
  read(add(name, {.base = &find(base), .rule = std::move(rule)}));
}

Traced Scope::read(Binding& binding) {
  if (graph_.value_count() > kMostValues) {
    throw unsupported(fmt::format("the model needs more than {} tensors", kMostValues));
  }
  if (binding.base != nullptr && (!binding.tensor || binding.version != binding.root->version)) {
    binding.tensor = binding.rule.read(read(*binding.base));
    binding.version = binding.root->version;
  } else if (!binding.tensor) {
    ParameterId id = binding.parameter;
    if (graph_.has_role(id, Role::OnHost)) {
      const Parameter held = graph_.parameter(id);
      if (held.ticks != 0) throw unsupported("it reads the counter " + in_quotes(held.name));
      id = add_constant(held.name, exported_.tensors.at(held.name));
    }
    binding.tensor = {parameter_value(graph_, id)};
  }
  return binding.tensor.value();
}

void Scope::write(Binding& binding, const Traced& tensor) {
  if (binding.parameter != kNoParameter) {
    throw unsupported("it changes " + in_quotes(graph_.parameter(binding.parameter).name) + " in place");
  }
  if (binding.base == nullptr) {
    ++binding.version;
  } else if (binding.rule.write) {
    write(*binding.base, binding.rule.write(read(*binding.base), tensor));
    binding.version = binding.root->version;
  } else {
    throw unsupported("it writes in place through a view that is expanded, detached or skips elements");
  }
  binding.tensor = tensor;
}

bool Scope::holds_probabilities(ValueId value) const {
  const std::set<std::string_view> moves{"view", "arrange", "slice", "concatenate", "expand"};
  std::set<ValueId> sources{value};
  for (auto op = graph_.ops().rbegin(); op != graph_.ops().rend() && !sources.empty(); ++op) {
    if (sources.erase((*op)->output) == 0) continue;
    if (probabilities_.contains((*op)->output)) return true;
    if (moves.contains((*op)->kind)) sources.insert((*op)->inputs.begin(), (*op)->inputs.end());
  }
  return false;
}

void Scope::tick(ParameterId counter, int amount) {
  for (const Binding& binding : bindings_) {
    if (binding.parameter == counter && binding.tensor) {
      throw unsupported("it changes a counter that the model reads");
    }
  }
  graph_.parameter(counter).ticks += amount;
}

}  // namespace covey::torch
