// Where an instruction's data lives. Plain data: kernels take it as an argument.
#pragma once

#include <cstdint>

#include "base/portable.h"

namespace covey {

enum class Space : int {
  None,
  One,  // the constant 1

  // Weights; `id` is a parameter.
  Global,    // the round's starting weights, shared by all of a run's clients
  Shared,    // the algorithm's own vectors, one after another, and shared likewise
  Sum,       // the weighted sum of updates
  Local,     // the client's own copy
  Velocity,  // the client's momentum, or Adam's first moment
  Variance,  // Adam's second moment
  Gradient,  // lasts one step
  Anchor,    // towards which the client's steps pull, where that is not the global model
  Total,     // of a batch's clipped gradients and their noise

  // What a client keeps between rounds, as it was and as it will be. See engine/state_layout.h.
  State,
  NextState,
  Numbers,  // a client's `ClientNumbers`, and then the coefficients of its rule

  // Activations and gradients, a row for each example; `id` is a buffer.
  Scratch,  // lasts one step
  Batch,    // kept all round: this step's rows
  Past,     // kept all round: the client's rows, from its first
  Wave,     // kept all round: every client's rows
};

// As an id, the start of all the weights.
constexpr int kAllParameters = -1;

struct Ref {
  Space space = Space::None;
  int id = 0;
  int offset = 0;  // in floats

  // Filled in when a plan is bound to memory.
  float* base = nullptr;
  int64_t stride = 0;

  Ref shifted(int64_t floats) const { return {space, id, offset + static_cast<int>(floats)}; }
};

inline bool same_place(const Ref& a, const Ref& b) {
  return a.space == b.space && a.id == b.id;
}

template <class Visit, class... Refs>
COVEY_PORTABLE void visit_each(Visit& visit, Refs&... refs) {
  (visit(refs), ...);
}

// An instruction lists its Refs, which is all that a pass needs to know of one that it does not rewrite. What
// it changes in place is among its writes alone.
#define COVEY_READS(...)                   \
  template <class Visit>                   \
  COVEY_PORTABLE void reads(Visit visit) { \
    visit_each(visit, __VA_ARGS__);        \
  }
#define COVEY_WRITES(...)                   \
  template <class Visit>                    \
  COVEY_PORTABLE void writes(Visit visit) { \
    visit_each(visit, __VA_ARGS__);         \
  }

template <class Op, class Visit>
COVEY_PORTABLE void visit_refs(Op& op, Visit visit) {
  op.reads(visit);
  op.writes(visit);
}

// A size that may depend on how far a client has come.
struct Extent {
  enum class Per : int16_t {
    Once,
    Step,   // once while the client is training, and 0 when it has finished
    Batch,  // the same, at the last of the steps that make one private batch
    BatchRow,
    PastRow,
    WaveRow,
  };

  int size = 1;
  Per per = Per::Once;
  int16_t row = -1;  // if set, this is the only row of the batch that counts, where the batch has it
};

constexpr Extent kEachStep{1, Extent::Per::Step};
constexpr Extent kEachBatch{1, Extent::Per::Batch};

inline Extent per_row(int64_t size = 1) {
  return {static_cast<int>(size), Extent::Per::BatchRow};
}

}  // namespace covey
