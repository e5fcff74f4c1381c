// What a back end must be able to do. Ops emit these, and passes rewrite them. Unless it says otherwise, an
// instruction runs once for each client, on that client's batch.
#pragma once

#include <variant>

#include "model/instructions/attention.h"
#include "model/instructions/examples.h"
#include "model/instructions/indexing.h"
#include "model/instructions/matmul.h"
#include "model/instructions/norms.h"
#include "model/instructions/pointwise.h"
#include "model/instructions/private_steps.h"
#include "model/instructions/recurrence.h"
#include "model/instructions/strided.h"
#include "model/instructions/weights.h"
#include "model/instructions/windows.h"

namespace covey {

// `List`, given the types `Others` and then every instruction that is defined on a grid.
template <template <class...> class List, class... Others>
using WithGridInstructions =
    List<Others..., Map, Reduce, MaxPool, MaxPoolGradient, AveragePool, Depthwise, DepthwiseShares, Fold,
         CellMoments, PoolMoments, Normalize, CellGradients, PoolGradients, NormalizeGradient, Softmax, Crop,
         Lookup, LookupGradient, TargetLoss, Descend, PartSquares, FinishNorm, Pair, Contract, Resample, Take,
         Fetch, Draw, LabelLoss, AddTallies, Blend, OuterSquares, WeighExample, ScaleExample, StartTotal>;

// The first few have a kernel of their own on each back end.
using Operation = WithGridInstructions<std::variant, Gather, MatMul, Pointwise, CrossEntropy, StartClient,
                                       FindPeak, SettleFactors, WeighHistory, SumUpdates, Attention,
                                       AttentionGradient, Scan, ScanGradient, Chain>;

constexpr int kNoLayer = -1;

struct Instruction : Operation {
  template <class Op>
  // NOLINTNEXTLINE(google-explicit-constructor): an operation is an instruction of no layer
  Instruction(const Op& op, int its_layer = kNoLayer) : Operation(op), layer(its_layer) {}

  int layer;  // among its step's `layers`
};

inline const char* name_of(const Instruction& instruction) {
  return std::visit([](const auto& op) { return op.kName; }, static_cast<const Operation&>(instruction));
}

inline bool runs_once_for_wave(const Instruction& instruction) {
  const auto* product = std::get_if<MatMul>(&instruction);
  return product != nullptr ? product->scope == MatMul::Scope::Wave
                            : std::holds_alternative<SumUpdates>(instruction) ||
                                  std::holds_alternative<SettleFactors>(instruction);
}

}  // namespace covey
