// The CPU's kernel for each instruction.
#pragma once

#include "engine/cpu/simd.h"
#include "engine/cpu/team.h"
#include "engine/frame.h"
#include "engine/precision.h"
#include "model/emitter.h"

namespace covey::cpu {

struct Context {
  const Simd& simd;
  Precision precision;
  Mode mode;
  Team& team;
  const Frame& frame;
  Cursor cursor;

  Slot& slot() const { return frame.slots[cursor.index]; }
};

void run(const Gather& op, const Context& context);
void run(const MatMul& op, const Context& context);
void run(const Pointwise& op, const Context& context);
void run(const CrossEntropy& op, const Context& context);
void run(const StartClient& op, const Context& context);
void run(const FindPeak& op, const Context& context);
void run(const WeighHistory& op, const Context& context);
void run(const SumUpdates& op, const Context& context);

// A piece of streaming work that is worth handing to another thread.
constexpr int64_t kPieceFloats = 32768;

// Any grid instruction.
template <class Op>
void run(Op op, const Context& context) {
  op.refs([&](Ref& ref) { ref.base = context.cursor.at(ref); });
  const Grid grid = op.grid();
  const int64_t pixels = int64_t{context.cursor.size(grid.images, context.frame)} * grid.height * grid.width;
  const int64_t piece = ceil_div(kPieceFloats, int64_t{grid.channels} * grid.depth);
  context.team.share_range(pixels, piece, [&](int64_t begin, int64_t end) {
    static_cast<const SiteLoop<Op>&>(context.simd.sites)
        .walk(op, {&context.frame, &context.slot(), grid, static_cast<int>(begin), static_cast<int>(end)});
  });
}

}  // namespace covey::cpu
