// The CPU's kernel for each instruction.
#pragma once

#include "engine/cpu/simd.h"
#include "engine/cpu/thread_pool.h"
#include "engine/frame.h"
#include "engine/precision.h"
#include "model/emitter.h"

namespace covey::cpu {

struct Context {
  const Simd& simd;
  Precision precision;
  Mode mode;
  ThreadPool& thread_pool;
  const Frame& frame;
  Cursor cursor;
  bool allows_winograd = false;
  std::atomic<int64_t>* multiply_adds = nullptr;  // under a profile

  // Products say what they really do, since some skip zeros and some transform their factors.
  void count(int64_t done) const {
    if (multiply_adds != nullptr) *multiply_adds += done;
  }

  // Points the op's Refs at the client's own data.
  template <class Op>
  void bind(Op& op) const {
    visit_refs(op, [&](Ref& ref) { ref.base = cursor.at(ref); });
  }

  Slot& slot() const { return frame.slots[cursor.index]; }
};

void run(const Gather& op, const Context& context);
void run(const MatMul& op, const Context& context);
void run(const Pointwise& op, const Context& context);
void run(const Chain& op, const Context& context);
void run(const CrossEntropy& op, const Context& context);
void run(Attention op, const Context& context);
void run(AttentionGradient op, const Context& context);
void run(Contract op, const Context& context);
void run(Scan op, const Context& context);
void run(ScanGradient op, const Context& context);
void run(const StartClient& op, const Context& context);
void run(const FindPeak& op, const Context& context);
void run(const SettleFactors& op, const Context& context);
void run(const WeighHistory& op, const Context& context);
void run(const SumUpdates& op, const Context& context);

// How the CPU computes a product: "tiles", "sparse" or "winograd".
const char* method_of(const MatMul& op, const Context& context);

// A piece of streaming work that is worth handing to another thread.
constexpr int64_t kPieceFloats = 32768;

template <class Op>
void run_on_grid(Op op, const Context& context) {
  context.bind(op);
  const Grid grid = op.grid();
  const int64_t pixels = int64_t{context.cursor.size(grid.images, context.frame)} * grid.height * grid.width;
  const int64_t piece = ceil_div(kPieceFloats, int64_t{grid.channels} * grid.depth);
  context.thread_pool.share_range(pixels, piece, [&](int64_t begin, int64_t end) {
    static_cast<const GridLoop<Op>&>(context.simd.points)
        .walk(op, {&context.frame, &context.slot(), grid, static_cast<int>(begin), static_cast<int>(end)});
  });
}

// Any other grid instruction.
template <class Op>
void run(Op op, const Context& context) {
  run_on_grid(op, context);
}

inline void run(const Instruction& instruction, const Context& context) {
  std::visit([&](const auto& op) { run(op, context); }, instruction);
}

}  // namespace covey::cpu
