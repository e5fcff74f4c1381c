// A tensor of the exported program, as one example sees it.
//
// An export has the example's batch size baked into its views. So the batch axis is followed from op to op,
// and whatever would let one example touch another is refused. What is left is a function of one example, and
// runs at any batch size.
#pragma once

#include <functional>
#include <optional>
#include <set>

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
  bool counts = false;  // its elements are 0, 1, 2 and so on

  // How many positions a view has folded in before the batch, as attention's [positions × batch, channels]
  // has. Only views and dense layers take such a tensor.
  int64_t batch_outer = 1;
};

Error unsupported(const std::string& problem);
Error mixes_examples(const std::string& problem);

// Leaves the axes with size 1.
using Reduction = std::function<ValueId(ValueId input, const std::vector<int>& axes)>;

// The rules that move the batch axis.
class BatchRules {
 public:
  // A loss may sum over the batch.
  BatchRules(Graph& graph, int64_t batch, bool is_loss = false)
      : graph_(graph), batch_(batch), is_loss_(is_loss) {}

  Graph& graph() const { return graph_; }
  int64_t batch() const { return batch_; }
  bool is_loss() const { return is_loss_; }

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

  // With an axis of size 1 more, or less.
  Traced with_axis(const Traced& tensor, int place) const;
  Traced without_axis(const Traced& tensor, int place) const;

  // Whether it was made by repeating one position of this axis.
  bool is_repeated(const Traced& tensor, int place) const;

  // Arithmetic, with broadcasting.
  Traced scalar(float value) const { return {filled(graph_, {}, value)}; }
  Traced curved(const Traced& x, const Curve& curve) const {
    return {apply(graph_, x.value, curve), x.batch_axis};
  }
  Traced scaled(const Traced& x, float factor, float shift = 0) const;
  Traced plus(const Traced& left, const Traced& right, float right_factor = 1) const;
  Traced times(const Traced& left, const Traced& right) const;
  Traced paired(Pairing pairing, const Traced& left, const Traced& right) const;
  Traced chosen(const Traced& condition, const Traced& where_true, const Traced& otherwise) const;

  // Only `summed` takes the batch axis, and only in a loss.
  Traced reduced(const Traced& x, const std::set<int>& axes, bool keeps_axes, const Reduction& reduce) const;
  Traced summed(const Traced& x, const std::set<int>& axes, bool keeps_axes, bool mean = false) const;
  std::set<int> all_axes(const Traced& x) const;

  // 0, 1, 2 and so on along the first axis, with this many axes of size 1 after it.
  Traced counting(int64_t count, int axes_after = 0) const;

 private:
  Graph& graph_;
  int64_t batch_;
  bool is_loss_;
};

}  // namespace covey::torch
