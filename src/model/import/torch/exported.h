// What a torch.export archive holds, as plain values. A symbolic size is given as the example had it.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/files.h"
#include "tensor/tensors.h"

namespace covey::torch {

struct Argument {
  enum class Kind { None, Tensors, Numbers, Text, Other };

  Kind kind = Kind::Other;
  std::vector<std::string> names = {};  // of tensors, with "" for None in a list; or the one text
  std::vector<double> numbers = {};
  bool symbolic = false;  // a number that depends on the size of the input
};

// Covey's own op, which joins a result in training to the same in evaluation.
constexpr std::string_view kByModeOp = "covey.by_mode.default";

struct Node {
  std::string op;           // such as "aten.relu_", without its overload
  std::string module_path;  // such as "body.0"; empty for the model's own forward
  std::string module_type;
  std::map<std::string, Argument> arguments;  // those left at their defaults are absent
  std::vector<std::string> outputs;           // the tensors among them
  std::string lost_backward;  // what gave it another gradient in PyTorch, if the file shows that

  // "body.0 (Linear)" or "Net.forward", for messages.
  std::string module() const;

  // Without "aten." and the underscores of a form in place or of an operator: "relu", "and". Empty if it is
  // neither aten's nor Covey's.
  std::string_view name() const;
  bool is_in_place() const;

  // Checks, and sums on sizes, whose results the file has already.
  bool has_no_effect() const;
};

struct TensorFacts {
  ElementType type;
  Shape shape;
  Shape strides;
};

inline bool is_boolean(const TensorFacts& facts) {
  return facts.type.kind == ElementType::Kind::Bool;
}

// A parameter, a buffer or a constant.
struct StateEntry {
  std::string input;  // its name in the graph
  std::string name;
  bool trained = false;
  bool saved = true;    // whether a state dict has it
  std::string same_as;  // the name of an earlier entry, if the two are one tensor
};

struct Exported {
  std::string origin;  // for messages
  std::vector<StateEntry> state;
  Tensors tensors;  // of the entries, by name, without those that are the same as another
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  std::vector<Node> nodes;
  std::map<std::string, TensorFacts> facts;  // by name in the graph

  // Equal for equal ops and tensors, wherever they were exported.
  uint64_t fingerprint() const;

  // The same, whatever values a state dict would hold.
  uint64_t structure() const;
};

// Never loads a pickle. Throws bad input, naming `origin`, if the file is damaged, too large or of another
// kind.
Exported read_pt2(const Path& path, const std::string& origin);

// The bytes of an archive for `read_pt2` that holds only what training needs. PyTorch's own also holds the
// example batch, source lines, paths, and the whole storage of any tensor that is a view. The float32 tensors
// of the state dict are zeros in it, since each round brings their values.
std::string write_pt2(const Exported& exported);

}  // namespace covey::torch
