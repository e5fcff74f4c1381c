// Chooses, by shape alone, how the GPU computes a product. No device is needed.
#pragma once

#include <optional>
#include <string>

#include "engine/cuda/kernels/arguments.h"
#include "gpu/stream.h"

namespace covey::cuda {

struct Tuning {
  bool tensor_cores = false;
  int multiprocessors = 1;
  std::optional<int> tile_shape = {};  // set by checks, to reach every kernel with a small problem

  // Enough blocks to keep the whole GPU busy.
  int wanted_blocks() const { return 3 * multiprocessors; }

  // The most that the parts of any cut product can take.
  int64_t partial_floats() const {
    return int64_t{wanted_blocks()} * kTileShapes[0].rows * kTileShapes[0].columns;
  }
};

// What a launch covers.
struct Coverage {
  Frame frame;
  int slots = 0;
  int client_rows = 0;

  // The most that an extent can be for any one client.
  int bound(const Extent& extent) const;
};

struct MatMulLaunch {
  std::string kernel;
  gpu::Grid grid;
  int shared_bytes = 0;
  MatMulArguments arguments;  // all but `partials`
};

MatMulLaunch plan_launch(const MatMul& op, const Coverage& coverage, const Tuning& tuning);

}  // namespace covey::cuda
