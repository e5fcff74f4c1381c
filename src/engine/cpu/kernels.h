// The CPU's kernel for each instruction.
#pragma once

#include "engine/cpu/simd.h"
#include "engine/cpu/team.h"
#include "engine/frame.h"

namespace covey::cpu {

struct Context {
  const Simd& simd;
  Team& team;
  const Frame& frame;
  Cursor cursor;

  Slot& slot() const { return frame.slots[cursor.index]; }
};

void run(const Gather& op, const Context& context);
void run(const MatMul& op, const Context& context);
void run(const Pointwise& op, const Context& context);
void run(const MaxPool& op, const Context& context);
void run(const MaxPoolGradient& op, const Context& context);
void run(const CrossEntropy& op, const Context& context);
void run(const StartClient& op, const Context& context);
void run(const FindPeak& op, const Context& context);
void run(const WeighHistory& op, const Context& context);
void run(const SumUpdates& op, const Context& context);

// A piece of streaming work that is worth handing to another thread.
constexpr int64_t kPieceFloats = 32768;

}  // namespace covey::cpu
