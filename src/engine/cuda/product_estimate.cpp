#include "engine/cuda/product_estimate.h"

#include <algorithm>

namespace covey::cuda {
namespace {

constexpr double kLoadCycles = 700;    // from asking global memory to its answer
constexpr double kStartCycles = 2000;  // before a block's first turn
constexpr double kFloatsPerCycle = 4;  // a multiprocessor's share of global memory's rate

// Shared memory serves 32 floats a cycle. A staged float passes it twice, and a narrow copy costs as a wide
// one.
double staging_cycles(const ProductLaunch& launch) {
  using Family = ProductKernel::Family;
  const MatMulArguments& arguments = launch.arguments;
  const TileShape& tile = launch.kernel->tile;
  const auto staged = [&](int size, const Source& source, Pooling::Of side) {
    return size * (source.wide ? 2.0 : 8.0) * (arguments.op.pooling.of == side ? 3 : 1);
  };
  const double slab = static_cast<double>(launch.fit.slab_floats) / 16;
  const double right = staged(tile.columns, arguments.b, Pooling::Of::Right);
  if (launch.kernel->family == Family::General)
    return staged(tile.rows, arguments.a, Pooling::Of::Left) + right;
  if (launch.kernel->family == Family::Slab) return 3 * slab / arguments.taps.value + right;
  if (launch.kernel->family == Family::FirstLayer) return slab + right;
  return slab * kDepth / arguments.padded.span + 2 * tile.columns;
}

// For one block to take kDepth of k, with others to cover its waits.
double turn_cycles(const ProductLaunch& launch) {
  const TileShape& tile = launch.kernel->tile;
  if (launch.kernel->family == ProductKernel::Family::ColumnSums)
    return kDepth * kSumColumns / kFloatsPerCycle;
  const double multiply_adds = double{kDepth} * tile.rows * tile.columns;
  const double each_cycle = !launch.kernel->tensor_cores                    ? 100
                            : launch.arguments.precision == Precision::Tf32 ? 650
                                                                            : 1300;
  const double fragments = 4.0 * tile.rows / tile.warps_down + 1.0 * tile.columns * tile.warps_down;
  return std::max(multiply_adds / each_cycle, fragments + staging_cycles(launch));
}

}  // namespace

double estimate_cycles(const ProductLaunch& launch, int k, int multiprocessors) {
  const MatMulArguments& arguments = launch.arguments;
  const TileShape& tile = launch.kernel->tile;
  const int parts = arguments.parts;
  const int64_t blocks = int64_t{launch.grid.x} * parts * launch.grid.z;
  const double turns = ceil_div(ceil_div(k, kDepth), parts);
  const double outputs =
      1.0 * std::min(tile.rows, arguments.rows) * std::min(tile.columns, arguments.columns);
  const double turn = turn_cycles(launch);
  const double alone =
      arguments.stages == 1 ? turn + kLoadCycles : std::max(1.5 * turn, kLoadCycles / (arguments.stages - 1));

  // Either the multiprocessors are kept busy, or each wave of blocks waits on its own loads.
  const auto each = static_cast<double>(ceil_div(blocks, multiprocessors));
  const auto waves = static_cast<double>(ceil_div(blocks, int64_t{multiprocessors} * launch.resident));
  const double cycles = std::max(each * (turns * turn + outputs / kFloatsPerCycle),
                                 waves * (kStartCycles + turns * alone + outputs / kFloatsPerCycle));
  if (parts == 1) return cycles;
  if (launch.adds_apart) return cycles + kLaunchCycles + each * outputs / kFloatsPerCycle;
  return cycles + 2 * kLoadCycles + parts * std::max(kLoadCycles / 2, outputs / 12);
}

}  // namespace covey::cuda
