// How far one launch's results are from the CPU's.
#pragma once

#include "engine/cuda/memory_mirror.h"

namespace covey::cuda {

struct Difference {
  double share = 0;  // infinite where no share describes it
  std::string text = {};
};

// Runs the instructions on the CPU, in the mirror, and on the GPU, by `enqueue`. With none, that is the
// launch that ends a step. The mirror is left with the GPU's results.
Difference compare_launch(std::span<const Instruction> instructions, const StageRun& run, Precision precision,
                          MemoryMirror& mirror, const std::function<void()>& enqueue);

}  // namespace covey::cuda
