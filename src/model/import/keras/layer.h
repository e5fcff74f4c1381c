// One call of a Keras layer, as its translator sees it. Shapes lack the batch axis, and have channels last.
#pragma once

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "model/import/keras/import.h"
#include "model/ops.h"

namespace covey::keras {

using Json = nlohmann::json;

struct Tensor {
  ValueId value = 0;
  std::optional<ValueId> mask = {};    // 0 at the positions that are padding
  std::optional<ValueId> logits = {};  // if it is their softmax or sigmoid
  bool is_softmax = false;
  bool holds_probabilities = false;  // no weights have come since a softmax or a sigmoid
};

using Results = std::vector<Tensor>;

Error unhonoured(const std::string& problem, const std::string& remedy = "change or remove that");

// The weights of a whole model. Ops take each in PyTorch's shape, and it is given Keras's at the end.
class Weights {
 public:
  struct Form {
    Shape shape;                  // Keras's
    Shape taken = {};             // as an op takes it, if that differs
    std::vector<int> order = {};  // of those axes, to make Keras's but for a reshape; empty if they are in it
    Parameter::Role role = Parameter::Role::Trained;
    ElementType type = kFloat32;
  };

  explicit Weights(Graph& graph) : graph_(graph) {}

  // A layer that is called again gets the same.
  ParameterId add(const std::string& name, const std::string& path, const Form& form);
  int uses() const { return uses_; }
  ArrayPaths finish();

 private:
  struct Added {
    ParameterId id = kNoParameter;
    Form form;
  };

  Graph& graph_;
  std::map<std::string, Added> by_path_;
  ArrayPaths paths_;
  int uses_ = 0;
};

// What the layers of a model share.
struct Translation {
  Graph& graph;
  Imported& imported;
  ValueId first_input = 0;
  bool is_before_3_16 = false;
  Weights weights{graph};
};

// In a call's arguments, each tensor has been replaced by {"tensor": its place in `tensors`}.
struct Arguments {
  Json positional = Json::array();
  Json named = Json::object();
  std::vector<Tensor> tensors = {};
  bool is_inference = false;  // even in training
};

// Getters throw bad input, or a JSON exception, if a value is of another kind.
class Layer {
 public:
  // `name` begins the names of its weights, and `path` is their group in the file.
  Layer(Translation& translation, const Json& config, std::string name, std::string path,
        const Arguments& arguments)
      : translation_(translation),
        config_(config),
        name_(std::move(name)),
        path_(std::move(path)),
        arguments_(arguments) {}

  // A layer that this one wraps under a key of its settings, with the same arguments.
  Layer inner(const std::string& key, const std::string& group);

  Graph& graph() const { return translation_.graph; }
  Shape shape(const Tensor& tensor) const { return graph().value(tensor.value).shape; }
  int rank(const Tensor& tensor) const { return static_cast<int>(shape(tensor).size()); }
  bool is_before_3_16() const { return translation_.is_before_3_16; }
  bool is_inference() const { return arguments_.is_inference; }
  bool is_trainable() const { return config_.value("trainable", true); }

  // Null if it is absent.
  const Json& setting(const std::string& key);
  bool flag(const std::string& key) { return setting(key) == true; }
  float number(const std::string& key) { return setting(key).is_null() ? 0 : setting(key).get<float>(); }
  int64_t size(const std::string& key) { return sizes(key, 1)[0]; }
  Shape sizes(const std::string& key, size_t axes);  // each at least 1
  void require(const std::string& key, const Json& honoured);

  // Keras counts the batch's too.
  static int axis(const Json& number, int rank);
  std::vector<int> axes(const std::string& key, int rank);  // in ascending order

  // By its place, or else by its name.
  const Json& argument(size_t place, const std::string& name);
  Results tensors_in(const Json& argument) const;
  Results inputs() { return tensors_in(argument(0, "inputs")); }
  Tensor input();

  // A tensor, or numbers as one of this rank.
  ValueId operand(const Json& given, int rank) const;

  // They must be asked for in the order that Keras saves them. `group` is that of an inner layer.
  ParameterId weight(const std::string& name, Weights::Form form, const std::string& group = "");
  ParameterId bias(int64_t size) { return flag("use_bias") ? weight("bias", {{size}}) : kNoParameter; }

  // Notes the use if the tensor is the model's first input: as it is, for an embedding, or else before any
  // weights.
  void note_use(const Tensor& tensor, FirstUse use) const;

  // Notes a rescaling if a constant is of the size that pixels up to 255 call for.
  void note_scaling(const Tensor& tensor, const Json& constant, bool is_factor) const;

  // One that no translator looked at, and that is not switched off, might have changed the layer's meaning.
  void require_all_read() const;

 private:
  Translation& translation_;
  const Json& config_;
  std::string name_;
  std::string path_;
  const Arguments& arguments_;
  std::set<std::string> read_;
  std::set<std::string> read_arguments_;
  std::set<size_t> read_places_;
  std::map<std::string, int> weight_counts_;  // by group
};

// What a layer does with a mask on its input.
enum class Masks { Drops, Passes, Reads, Refuses };

struct Translator {
  std::function<Results(Layer&)> translate;
  Masks masks = Masks::Drops;
};

// By class. An operation of keras.ops has "ops." before it.
using Translators = std::map<std::string, Translator>;

Translators core_translators();
Translators merge_translators();
Translators norm_translators();
Translators sequence_translators();
Translators window_translators();

// By the setting "activation".
Tensor activated(Layer& layer, ValueId input);

// Of a sequence: that which the call gives at this place or as "mask", or else the tensor's own.
std::optional<ValueId> mask_of(Layer& layer, const Tensor& sequence, size_t place);

// Divided by its length over the axes, which counts as at least `least`.
ValueId unit_length(Graph& graph, ValueId input, const std::vector<int>& axes, float least);

// With axes of size 1 before it, up to this rank.
ValueId with_rank(Graph& graph, ValueId input, int rank);

// A view with one axis elsewhere.
ValueId moved(Graph& graph, ValueId input, int from, int to);

}  // namespace covey::keras
