// Chooses, by shape alone, how the GPU computes a product. No device is needed.
#pragma once

#include <optional>
#include <string>

#include "engine/cuda/kernels/arguments.h"
#include "gpu/stream.h"

namespace covey::cuda {

struct Tuning {
  Precision precision = Precision::Fp32;
  int multiprocessors = 1;
  std::optional<int> tile_shape = {};  // set by checks, to reach every kernel with a small problem

  // The most that the parts of any cut product can take: products are cut only until they fill the GPU.
  int64_t partial_floats() const {
    const TileShape& largest = kTileShapes[0];
    return int64_t{multiprocessors} * largest.resident * largest.rows * largest.columns;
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

// Whether a bound Ref starts on 16 bytes for every client.
bool aligned_to_four(const Ref& ref);

struct MatMulLaunch {
  std::string kernel;
  gpu::Grid grid;
  int threads = 0;
  int shared_bytes = 0;
  MatMulArguments arguments;  // all but `partials`
};

MatMulLaunch plan_launch(const MatMul& op, const Coverage& coverage, const Tuning& tuning);

}  // namespace covey::cuda
