#include "engine/cuda/matmul_launch.h"

#include <algorithm>
#include <bit>

#include "base/error.h"
#include "engine/cuda/kernels/slab.h"

namespace covey::cuda {
namespace {

// A part shorter than these would spend longer being written and added than computed.
constexpr int kLeastPartDepth = 2 * kDepth;
constexpr int kLeastSummedRows = 256;
constexpr int kMostParts = 64;

constexpr TileShape kColumnSumTile{1, kSumColumns, 0, 0, 8};

bool whole_fours(const Extent& extent) {
  return extent.size % 4 == 0;
}

// Whether every run of four positions on the axis is four adjacent floats.
bool runs_in_fours(const Axis& axis) {
  if (axis.middle == 1 && axis.inner == 1) return axis.moves[0].channel == 1;
  return axis.moves[2].channel == 1 && axis.inner % 4 == 0;
}

Walk walk_of(const Axis& axis, const Operand& operand) {
  Walk walk{Divisor(axis.middle), Divisor(axis.inner), {}, {}, {}};
  for (int level = 0; level < 3; ++level) {
    walk.strides[level] = stride_of(axis.moves[level], operand.height, operand.width, operand.channels);
    walk.dy[level] = axis.moves[level].y;
    walk.dx[level] = axis.moves[level].x;
  }
  return walk;
}

// A copy may stop short at the end of k, but not at the end of the other index.
Source source_of(const Operand& operand, const Extent& free_extent, bool k_contiguous) {
  const bool runs =
      k_contiguous ? runs_in_fours(operand.summed) : runs_in_fours(operand.free) && whole_fours(free_extent);
  return {walk_of(operand.free, operand), walk_of(operand.summed, operand),
          runs && operand.channels % 4 == 0 && aligned_to_four(operand.ref)};
}

bool writes_in_fours(const MatMul& op) {
  const Epilogue& epilogue = op.epilogue;
  return whole_fours(op.n) && op.out_stride % 4 == 0 &&
         std::ranges::all_of(
             std::initializer_list<Ref>{op.out, epilogue.bias, epilogue.gate, epilogue.velocity,
                                        epilogue.anchor, op.pooling.choice},
             aligned_to_four);
}

int64_t tile_count(const TileShape& tile, int rows, int columns) {
  return int64_t{ceil_div(rows, tile.rows)} * ceil_div(columns, tile.columns);
}

// The shape that moves the least through shared memory, which is what limits these kernels.
int choose_shape(int rows, int columns) {
  const auto traffic = [&](const TileShape& tile) {
    return tile_count(tile, rows, columns) * (tile.rows + tile.columns);
  };
  return static_cast<int>(
      std::ranges::min_element(kTileShapes, kTileShapes + kGeneralShapeCount, {}, traffic) - kTileShapes);
}

struct KernelChoice {
  std::string name;
  TileShape tile;
  int threads;
  int shared_bytes;
  int least_part;  // of k
};

// If the left operand is patches of whole blocks of channels, and the lines under every tile fit.
std::optional<KernelChoice> choose_slab_kernel(const MatMulArguments& arguments, int shape,
                                               bool b_k_contiguous) {
  const Operand& patches = arguments.op.a;
  if (arguments.precision == Precision::Fp32 || kTileShapes[shape].rows < kTileShapes[0].rows ||
      arguments.taps.value == 1 || patches.summed.inner % kDepth != 0 || !arguments.a.wide) {
    return std::nullopt;
  }
  shape = shape == 0 ? 0 : kNarrowSlabShape;
  const TileShape& tile = kTileShapes[shape];
  int pixels = 0;
  for (int row = 0; row < arguments.rows; row += tile.rows) {
    pixels = std::max(pixels, slab_of(arguments, row, std::min(row + tile.rows, arguments.rows)).pixels);
  }
  const int64_t bytes = slab_shared_bytes(tile, b_k_contiguous, pixels);
  if (bytes > kMostSlabBytes) return std::nullopt;
  return KernelChoice{fmt::format("slab_mma_{}_k{}", shape, b_k_contiguous ? 'k' : 'n'), tile,
                      kProductThreads, static_cast<int>(bytes), kLeastPartDepth};
}

KernelChoice choose_kernel(const MatMulArguments& arguments, int shape, bool a_k_contiguous,
                           bool b_k_contiguous) {
  if (sums_columns(arguments.op)) {
    return {"column_sums", kColumnSumTile, kThreads, kSumSharedBytes, kLeastSummedRows};
  }
  if (auto slab = choose_slab_kernel(arguments, shape, b_k_contiguous)) return *std::move(slab);
  return {fmt::format("matmul_{}_{}_{}{}", arguments.precision == Precision::Fp32 ? "fp32" : "mma", shape,
                      a_k_contiguous ? 'k' : 'm', b_k_contiguous ? 'k' : 'n'),
          kTileShapes[shape], kProductThreads,
          shared_bytes(kTileShapes[shape], a_k_contiguous, b_k_contiguous), kLeastPartDepth};
}

}  // namespace

bool aligned_to_four(const Ref& ref) {
  return std::bit_cast<uintptr_t>(ref.base) % 16 == 0 && ref.stride % 4 == 0;
}

int Coverage::bound(const Extent& extent) const {
  if (extent.per == Extent::Per::BatchRow) return extent.size * frame.batch;
  if (extent.per == Extent::Per::PastRow) return extent.size * client_rows;
  return extent.per == Extent::Per::WaveRow ? extent.size * frame.wave.rows : extent.size;
}

MatMulLaunch plan_launch(const MatMul& op, const Coverage& coverage, const Tuning& tuning) {
  ensure(op.pooling.of != Pooling::Of::Left, "a GPU is given a pool's gradient only on the right");
  const int problems = op.scope == MatMul::Scope::Client ? coverage.slots : 1;
  const int rows = coverage.bound(op.m) * (op.scope == MatMul::Scope::Cohort ? coverage.slots : 1);
  const int columns = coverage.bound(op.n);
  // Any kernel gives the right answer for any layout; the matching one copies 16 bytes at a time.
  const bool a_k_contiguous = runs_along_channels(op.a.summed);
  const bool b_k_contiguous = a_k_contiguous && runs_along_channels(op.b.summed);

  MatMulArguments arguments{
      .frame = coverage.frame,
      .op = op,
      .a = source_of(op.a, op.m, a_k_contiguous),
      .b = source_of(op.b, op.n, b_k_contiguous),
      .wide_out = writes_in_fours(op),
      .rows = rows,
      .columns = columns,
      .batch = Divisor(coverage.frame.batch),
      .precision = tuning.precision,
      .taps = Divisor(a_k_contiguous && !op.a.plain ? op.k.size / op.a.summed.inner : 1)};
  const KernelChoice kernel = choose_kernel(
      arguments, tuning.tile_shape.value_or(choose_shape(rows, columns)), a_k_contiguous, b_k_contiguous);
  const int64_t tiles = tile_count(kernel.tile, rows, columns);
  const int64_t most_parts = std::clamp(coverage.bound(op.k) / kernel.least_part, 1, kMostParts);
  const auto parts = static_cast<int>(
      std::clamp<int64_t>(kernel.tile.resident * tuning.multiprocessors / (tiles * problems), 1, most_parts));
  ensure(parts == 1 || int64_t{problems} * parts * rows * round_up(columns, 4) <= tuning.partial_floats(),
         "a cut product's parts fit their buffer");
  arguments.tiles_across = Divisor(ceil_div(columns, kernel.tile.columns));
  arguments.parts = parts;
  const gpu::Grid grid{static_cast<unsigned>(tiles), static_cast<unsigned>(parts),
                       static_cast<unsigned>(problems)};
  return {kernel.name, grid, kernel.threads, kernel.shared_bytes, arguments};
}

}  // namespace covey::cuda
