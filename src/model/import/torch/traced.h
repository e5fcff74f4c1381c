// A tensor of the exported program, as one example sees it.
//
// An export has the example's batch size baked into its views. So the batch axis is followed from op to op,
// and whatever would let one example touch another is refused. What is left is a function of one example, and
// runs at any batch size.
#pragma once

#include <optional>

#include "base/error.h"
#include "model/ops.h"

namespace covey::torch {

constexpr int kNoAxis = -1;

struct Traced {
  // Its shape is the exported one, with the batch axis divided by the batch size. That leaves 1, unless a
  // view has folded other axes in behind the batch.
  ValueId value = 0;
  int batch_axis = kNoAxis;  // none for a tensor made of weights alone

  std::optional<ValueId> logits = {};  // if it is their sigmoid, in the same order
  bool is_softmax = false;
};

Error unsupported(const std::string& problem);

// The rules that move the batch axis.
class BatchRules {
 public:
  BatchRules(Graph& graph, int64_t batch) : graph_(graph), batch_(batch) {}

  Graph& graph() const { return graph_; }
  int64_t batch() const { return batch_; }

  Shape shape(const Traced& tensor) const { return graph_.value(tensor.value).shape; }
  int rank(const Traced& tensor) const { return static_cast<int>(shape(tensor).size()); }
  Shape exported_shape(const Traced& tensor) const;

  // An axis as PyTorch counts it, from either end.
  static int axis(int64_t number, int rank);

  // The same, but refuses the batch axis.
  int own_axis(int64_t number, const Traced& tensor) const;

  // To exported sizes, of which one may be -1. Where the batch was 1, more than one axis may fit it; all give
  // the same function of an example, and `likely_axis` is taken first.
  Traced view(const Traced& tensor, Shape sizes, int likely_axis) const;

  Traced permuted(const Traced& tensor, const std::vector<int>& order) const;

  // Gives tensors one rank and one batch axis, as broadcasting would.
  void align(std::vector<Traced>& tensors) const;

 private:
  Graph& graph_;
  int64_t batch_;
};

}  // namespace covey::torch
