// Where an instruction's data lives. Plain data: kernels take it as an argument.
#pragma once

#include <cstdint>

namespace covey {

enum class Space : int {
  None,
  One,  // the constant 1

  // Weights; `id` is a parameter.
  Global,    // the round's starting weights, shared by all clients
  Sum,       // the weighted sum of updates
  Local,     // the client's own copy
  Velocity,  // the client's momentum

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

  // Filled in when a plan is bound to memory.
  float* base = nullptr;
  int64_t stride = 0;
};

inline bool same_place(const Ref& a, const Ref& b) {
  return a.space == b.space && a.id == b.id;
}

}  // namespace covey
