// The exported program's tensors by name. The graph that is built never changes a value, so an op in place
// gives its tensor a new one, and the tensors that are views of the same memory are worked out again.
#pragma once

#include <deque>
#include <functional>
#include <map>
#include <set>
#include <string>

#include "model/import/torch/exported.h"
#include "model/import/torch/traced.h"

namespace covey::torch {

struct ViewRule {
  std::function<Traced(const Traced& base)> read;
  std::function<Traced(const Traced& base, const Traced& view)> write;  // returns the new base; may be null
};

class Scope {
 public:
  // Adds the program's state to the graph as parameters. Both must outlive the scope.
  Scope(Graph& graph, const Exported& exported);

  Traced read(const std::string& name) { return read(find(name)); }

  // Empty if it is none that an op has made.
  std::optional<Traced> peek(const std::string& name) const {
    return names_.contains(name) ? names_.at(name)->tensor : std::nullopt;
  }

  // kNoParameter unless the name is that of a tensor of the state, as it is stored.
  ParameterId parameter(const std::string& name) { return find(name).parameter; }

  void define(const std::string& name, const Traced& tensor);
  void define_view(const std::string& name, const std::string& base, ViewRule rule);
  void define_same(const std::string& name, const std::string& other) { names_[name] = &find(other); }
  void overwrite(const std::string& name, const Traced& tensor) { write(find(name), tensor); }

  // A 2-D tensor of the state, if the name is that of its transpose.
  ParameterId transposed_parameter(const std::string& name) { return find(name).transposed; }
  void mark_transposed(const std::string& name, ParameterId parameter) { find(name).transposed = parameter; }

  // Whether some of the value is a sigmoid's or a softmax's result, only moved about since.
  bool holds_probabilities(ValueId value) const;
  void mark_probabilities(ValueId value) { probabilities_.insert(value); }

  // Adds to a counter at each step.
  void tick(ParameterId counter, int amount);

 private:
  struct Binding {
    std::optional<Traced> tensor = {};
    ParameterId parameter = kNoParameter;
    ParameterId transposed = kNoParameter;
    Binding* base = nullptr;
    ViewRule rule = {};
    Binding* root = nullptr;  // the binding that owns the memory
    int version = 0;          // of the root, when `tensor` was worked out
  };

  ParameterId add_state(const StateEntry& entry);
  ParameterId add_constant(const std::string& name, const TensorInfo& tensor);
  Binding& add(const std::string& name, Binding binding);
  Binding& find(const std::string& name);
  Traced read(Binding& binding);
  void write(Binding& binding, const Traced& tensor);

  Graph& graph_;
  const Exported& exported_;
  std::deque<Binding> bindings_;
  std::map<std::string, Binding*> names_;
  std::set<ValueId> probabilities_;
};

}  // namespace covey::torch
