// What a back end must be able to do. Ops emit these, passes rewrite them, and each has a kernel on every
// back end. Unless it says otherwise, an instruction runs once for each client, on that client's batch.
// `refs` visits every Ref, which is all that a pass needs to know of an instruction that it does not rewrite.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <variant>

#include "model/matmul.h"
#include "model/ref.h"

namespace covey {

// Fetches and standardises the batch's examples.
struct Gather {
  Ref out;
  int width = 0;
  int channels = 0;

  template <class Visit>
  void refs(Visit visit) {
    visit(out);
  }
};

struct Pointwise {
  enum class Function : int {
    Relu,
    Gate,     // `in` where `other` is positive, else 0
    Dropout,  // its own gradient too, since the mask is drawn again from `site`
  };

  Function function = Function::Relu;
  Ref in;
  Ref other;
  Ref out;
  int width = 0;
  float rate = 0;
  int site = 0;

  template <class Visit>
  void refs(Visit visit) {
    for (Ref* ref : {&in, &other, &out}) visit(*ref);
  }
};

// Square windows that do not overlap. Rows and columns left over belong to none.
struct PoolWindow {
  int height = 0;  // of the input
  int width = 0;
  int channels = 0;
  int size = 0;

  int input_floats() const { return height * width * channels; }
  int pooled_floats() const { return (height / size) * (width / size) * channels; }
};

struct MaxPool {
  PoolWindow window;
  Ref in;
  Ref out;
  Ref choice;  // which position in its window each maximum had; None when not training

  template <class Visit>
  void refs(Visit visit) {
    for (Ref* ref : {&in, &out, &choice}) visit(*ref);
  }
};

struct MaxPoolGradient {
  PoolWindow window;
  Ref in;  // the gradient of the pooled values
  Ref choice;
  Ref gate;  // optional, shaped as `in`, which counts only where this is positive
  Ref out;

  template <class Visit>
  void refs(Visit visit) {
    for (Ref* ref : {&in, &choice, &gate, &out}) visit(*ref);
  }
};

// Adds the batch's loss and hits to the client's totals.
struct CrossEntropy {
  Ref logits;
  Ref gradient;  // of the batch's mean loss; None when not training
  int classes = 0;

  template <class Visit>
  void refs(Visit visit) {
    for (Ref* ref : {&logits, &gradient}) visit(*ref);
  }
};

// Gives the client its copy of the weights and a fresh optimiser.
struct StartClient {
  Ref global;
  Ref local;
  Ref velocity;  // optional
  int64_t count = 0;

  template <class Visit>
  void refs(Visit visit) {
    for (Ref* ref : {&global, &local, &velocity}) visit(*ref);
  }
};

// Raises one of the client's peaks to the largest magnitude of `values` minus `origin`. NaN beats all.
struct FindPeak {
  enum Peak : int { kUpdate, kKeptInput, kKeptGradient, kPeakCount };

  Peak peak = kUpdate;
  Ref values;
  Ref origin;  // optional
  Extent count;

  template <class Visit>
  void refs(Visit visit) {
    for (Ref* ref : {&values, &origin}) visit(*ref);
  }
};

// Prepares a factored layer's kept rows for summing: `weighted` is each gradient times the client's factor
// and the row's final weight. A faulty client's inputs are zeroed, as 0 times NaN would spoil the sum.
struct WeighHistory {
  Ref inputs;
  Ref gradients;
  Ref weighted;
  int input_width = 0;
  int gradient_width = 0;

  template <class Visit>
  void refs(Visit visit) {
    for (Ref* ref : {&inputs, &gradients, &weighted}) visit(*ref);
  }
};

// Runs once for a wave. Adds each client's factor times (local - global) to the sum's first `stored`
// values, in client order. The rest are factored weights, and get only their decay here.
struct SumUpdates {
  Ref sum;
  Ref global;
  Ref local;
  int64_t stored = 0;
  int64_t total = 0;

  template <class Visit>
  void refs(Visit visit) {
    for (Ref* ref : {&sum, &global, &local}) visit(*ref);
  }
};

using Instruction = std::variant<Gather, MatMul, Pointwise, MaxPool, MaxPoolGradient, CrossEntropy,
                                 StartClient, FindPeak, WeighHistory, SumUpdates>;

inline bool runs_once_for_wave(const Instruction& instruction) {
  const auto* product = std::get_if<MatMul>(&instruction);
  return product != nullptr ? product->scope == MatMul::Scope::Wave
                            : std::holds_alternative<SumUpdates>(instruction);
}

}  // namespace covey
