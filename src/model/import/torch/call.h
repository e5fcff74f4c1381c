// One op of the exported program, as its translator sees it.
#pragma once

#include <map>
#include <set>
#include <string>

#include "model/import/torch/scope.h"

namespace covey::torch {

// Getters without a fallback need the argument. All throw bad input if it is of another kind.
class Call : public BatchRules {
 public:
  Call(const BatchRules& rules, Scope& scope, const Exported& exported, const Node& node,
       std::set<std::string>& warnings)
      : BatchRules(rules), scope_(scope), exported_(exported), node_(node), warnings_(warnings) {}

  Scope& scope() const { return scope_; }
  bool in_place() const { return node_.is_in_place(); }
  void warn(const std::string& text) { warnings_.insert(text); }

  bool has(const std::string& key);
  bool has(const std::string& key, Argument::Kind kind) {
    return has(key) && node_.arguments.at(key).kind == kind;
  }
  void ignore(std::initializer_list<const char*> keys) { read_.insert(keys.begin(), keys.end()); }

  // The first argument, which ops call "self" or "input".
  const std::string& self_name();
  Traced self() { return scope_.read(self_name()); }

  Traced tensor(const std::string& key) { return scope_.read(names(key, Argument::Kind::Tensors).front()); }
  std::vector<Traced> tensors(const std::string& key);

  std::vector<std::optional<Traced>> optional_tensors(const std::string& key);

  // A tensor, or a number as one. In a loss that may be a multiple of the batch's size.
  Traced operand(const std::string& key);
  bool has_plain_number(const std::string& key) {
    return has(key, Argument::Kind::Numbers) && !node_.arguments.at(key).symbolic;
  }
  const TensorFacts& facts_of(const std::string& key) {
    return facts(names(key, Argument::Kind::Tensors).front());
  }

  // Of the first argument: those that "dim" names, or else all.
  std::set<int> named_axes();

  // A tensor of the state, or one computed from those alone. An optional one that is absent is kNoParameter.
  ParameterId parameter(const std::string& key) {
    return as_parameter(names(key, Argument::Kind::Tensors).front(), key);
  }
  std::vector<ParameterId> parameters(const std::string& key);
  ParameterId transposed_parameter(const std::string& key) {
    return scope_.transposed_parameter(names(key, Argument::Kind::Tensors).front());
  }
  ParameterId optional_parameter(const std::string& key) { return has(key) ? parameter(key) : kNoParameter; }

  float number(const std::string& key, std::optional<float> fallback = {});
  bool flag(const std::string& key, bool fallback) { return integer(key, fallback ? 1 : 0) != 0; }
  std::string text(const std::string& key, const std::string& fallback);

  // Clamped to a range in which sums cannot overflow.
  int64_t integer(const std::string& key, std::optional<int64_t> fallback = {});
  Shape integers(const std::string& key);
  std::vector<double> numbers(const std::string& key) {
    return argument(key, Argument::Kind::Numbers).numbers;
  }

  const std::string& result_name(size_t output) const;

  // What PyTorch knew of the first argument, and of the result.
  const TensorFacts& self_facts() { return facts(self_name()); }
  const TensorFacts& result_facts() const { return facts(result_name(0)); }

  // The ways to finish. An op in place also overwrites its first argument.
  void give(const Traced& result);
  void give(ValueId value, const Traced& like) { give({value, like.batch_axis}); }
  void give_result(size_t output, const Traced& result) {
    if (output < node_.outputs.size()) scope_.define(result_name(output), result);
  }
  void give_self() { scope_.define_same(result_name(0), self_name()); }
  void give_view(ViewRule rule, size_t output = 0) {
    scope_.define_view(result_name(output), self_name(), std::move(rule));
  }

  // After a squeeze at batch 1, PyTorch counts axes without the batch, and would not at any other size.
  void require_known_axes();

  // Refuses tensors that hold the batch in a way that this op does not follow.
  void require_plain_batch() const;

  // An argument that the translator never looked at might have changed the op's meaning.
  void require_all_read() const;

 private:
  ParameterId as_parameter(const std::string& name, const std::string& key);
  const Argument& argument(const std::string& key, Argument::Kind kind);
  const std::vector<std::string>& names(const std::string& key, Argument::Kind kind);
  const TensorFacts& facts(const std::string& name) const;

  Scope& scope_;
  const Exported& exported_;
  const Node& node_;
  std::set<std::string>& warnings_;
  std::set<std::string> read_;
};

// By `Node::name`.
using Translators = std::map<std::string, std::function<void(Call&)>, std::less<>>;

Translators indexing_translators();
Translators layer_translators();
Translators logic_translators();
Translators loss_translators();
Translators math_translators();
Translators product_translators();
Translators recurrent_translators();
Translators reduction_translators();
Translators region_translators();
Translators view_translators();
Translators window_translators();

// To exported sizes. Weights that are expanded to the batch's size on their first axis, such as a class
// token, gain a batch axis.
Traced expanded(const BatchRules& rules, Traced x, Shape sizes);

// The first argument, which must have the batch first.
Traced batch_first(Call& call, int least_rank, int most_rank);

constexpr const char* kEvalModeWarning =
    "some of the model's BatchNorm or dropout layers were exported in eval mode, and will train that way; "
    "if that is not meant, call train() on the model before you return or export it";

// Whether a layer that was exported with this `train` flag trains. One that does not is warned of.
bool is_training(Call& call, const std::string& flag);

}  // namespace covey::torch
