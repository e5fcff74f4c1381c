#include "engine/cuda/product_kernels.h"

#include <algorithm>

#include "base/error.h"
#include "engine/cuda/kernels/padded_slab.h"
#include "engine/cuda/kernels/slab.h"

namespace covey::cuda {
namespace {

using Family = ProductKernel::Family;

// What every GPU with tensor cores gives a block, and what an H100's multiprocessor has for all of them.
constexpr int64_t kMostSharedBytes = 99 << 10;
constexpr int64_t kMultiprocessorBytes = 222 << 10;

// The rule for a slab's size repeats with each image, so a few images' tiles show its largest.
int rows_to_try(int rows, const Axis& pixels, int tile_rows) {
  return static_cast<int>(
      std::min<int64_t>(rows, int64_t{pixels.middle} * pixels.inner * (tile_rows + 1) + tile_rows));
}

std::optional<KernelFit> within_limit(int64_t shared_bytes, int64_t slab_floats) {
  if (shared_bytes > kMostSharedBytes) return std::nullopt;
  return KernelFit{static_cast<int>(shared_bytes), slab_floats};
}

// If the left operand is patches of whole blocks of channels, and the lines under every tile fit.
std::optional<KernelFit> fit_slab(const ProductKernel& kernel, MatMulArguments& arguments) {
  const MatMul& op = arguments.op;
  if (op.a.plain || op.a.summed.inner % kDepth != 0 || op.k.size == op.a.summed.inner || !arguments.a.wide) {
    return std::nullopt;
  }
  arguments.taps = Divisor(op.k.size / op.a.summed.inner);
  int pixels = 0;
  for (int row = 0; row < rows_to_try(arguments.rows, op.a.free, kernel.tile.rows); row += kernel.tile.rows) {
    pixels =
        std::max(pixels, slab_of(arguments, row, std::min(row + kernel.tile.rows, arguments.rows)).pixels);
  }
  return within_limit(slab_shared_bytes(kernel.tile, kernel.b_k_contiguous, pixels),
                      int64_t{pixels} * kDepth);
}

// Lays out the padded images, if the patches are those of a convolution going forward.
bool pad_images(MatMulArguments& arguments, const Axis& pixels, const Walk& patch, int pixel_count,
                int patch_size) {
  if (arguments.op.a.plain || patch.dy[0] < 0 || patch.dx[1] < 0) return false;
  const int images = ceil_div(pixel_count, pixels.middle * pixels.inner);
  const int reach = padded_tap(patch, patch_size - 1).line;
  const int64_t height = int64_t{pixels.middle - 1} * pixels.moves[1].y + reach + 1;
  int64_t width =
      int64_t{pixels.inner - 1} * pixels.moves[2].x + int64_t{patch.middle.value - 1} * patch.dx[1] + 1;
  // With such a width, the four pixels of a pool's window share no bank.
  while (arguments.op.pooling.of == Pooling::Of::Right && width % 4 != 2) ++width;
  // Lines are counted through all the images in an int.
  if (width > kMostSharedBytes || height * images > INT32_MAX / 2) return false;
  arguments.padded = {Divisor(static_cast<int>(height)), static_cast<int>(width)};
  return true;
}

// The most padded lines from the first corner to the last, of `span` pixels that start at a multiple of
// `step`.
int lines_spanned(const MatMulArguments& arguments, const Walk& walk, int pixels, int tried, int step,
                  int span) {
  int lines = 0;
  for (int first = 0; first < tried; first += step) {
    lines = std::max(lines, padded_corner(arguments, walk, std::min(first + span, pixels) - 1).line -
                                padded_corner(arguments, walk, first).line + 1);
  }
  return lines;
}

bool is_first_layer(const Operand& patches, const Axis& patch) {
  return patches.channels <= kMostFirstChannels && patch.inner == patches.channels;
}

std::optional<KernelFit> fit_first_layer(const ProductKernel& kernel, int k, MatMulArguments& arguments) {
  const Operand& patches = arguments.op.a;
  if (!is_first_layer(patches, patches.summed) ||
      !pad_images(arguments, patches.free, arguments.a.summed,
                  arguments.op.pooling.patch_rows(arguments.rows), k)) {
    return std::nullopt;
  }
  const int rows = kernel.tile.rows;
  const int lines = lines_spanned(arguments, arguments.a.free, arguments.rows,
                                  rows_to_try(arguments.rows, patches.free, rows), rows, rows) +
                    padded_tap(arguments.a.summed, k - 1).line;
  const int64_t floats = int64_t{lines} * arguments.padded.width * patches.channels;
  return within_limit(first_layer_shared_bytes(kernel.tile, k, floats), floats);
}

// Takes the longest span of pixels that leaves room for as many blocks as the registers do, or else any.
std::optional<KernelFit> fit_filters(const ProductKernel& kernel, int k, MatMulArguments& arguments) {
  const MatMul& op = arguments.op;
  const TileShape& tile = kernel.tile;
  const bool by_block = kernel.family == Family::Filters;
  const int taps = op.m.size / op.a.free.inner;
  const bool has_shape =
      by_block ? op.a.free.inner % kDepth == 0 && taps % (tile.rows / kDepth) == 0 && arguments.a.wide
               : is_first_layer(op.a, op.a.free);
  if (!has_shape || !arguments.b.wide || !arguments.wide_out || op.pooling.rows_merged() != 1 ||
      (op.pooling.of == Pooling::Of::Right && op.pooling.taps() != 4) ||
      !pad_images(arguments, op.a.summed, arguments.a.free, k, op.m.size)) {
    return std::nullopt;
  }
  arguments.taps = Divisor(taps);
  arguments.rows_by_block = by_block;
  int reach = 0;
  for (int row = 0; row < op.m.size; row += tile.rows) {
    const auto line_of = [&](int own) {
      return padded_tap(arguments.a.free, output_row(arguments, own)).line;
    };
    reach = std::max(reach, line_of(std::min(row + tile.rows, op.m.size) - 1) - line_of(row));
  }
  const int turn = turn_pixels(tile.columns);
  const int pixels = summed_pixels(op.pooling, k);
  for (int span = std::min(8 * turn, round_up(pixels, turn));; span -= turn) {
    const int lines = lines_spanned(arguments, arguments.a.summed, pixels,
                                    rows_to_try(pixels, op.a.summed, turn), turn, span) +
                      reach;
    const int64_t floats =
        int64_t{lines} * arguments.padded.width * (by_block ? kPaddedPixelFloats : op.a.channels);
    const int64_t bytes = filters_shared_bytes(tile, span, floats);
    arguments.padded.span = span;
    if (span == turn || bytes <= std::min(kMostSharedBytes, kMultiprocessorBytes / tile.resident)) {
      return within_limit(bytes, floats);
    }
  }
}

}  // namespace

const std::vector<ProductKernel>& product_kernels() {
  static const std::vector<ProductKernel> all = [] {
    std::vector<ProductKernel> kernels{
        {"column_sums", Family::ColumnSums, {1, kSumColumns, 1, 5, 8}, false, false, false}};
    const auto add = [&](std::string_view prefix, Family family, std::initializer_list<TileName> tiles,
                         std::initializer_list<std::string_view> layouts) {
      for (const TileName name : tiles) {
        const TileShape& tile = kTileShapes[name];
        for (const std::string_view layout : layouts) {
          kernels.push_back({fmt::format("{}_{}x{}_{}", prefix, tile.rows, tile.columns, layout), family,
                             tile, prefix.ends_with("mma"), layout[0] == 'k', layout[1] == 'k'});
        }
      }
    };
    add("matmul_fp32", Family::General, {k128x64, k128x32, k32x64}, {"kn", "kk", "mn"});
    add("matmul_mma", Family::General, {k128x64, k128x32, k32x64}, {"kn", "kk", "mn"});
    add("slab_mma", Family::Slab, {k128x64, k256x32}, {"kn", "kk"});
    add("slab_mma", Family::Filters, {k288x64, k160x64, k96x64}, {"mn"});
    add("first_mma", Family::FirstLayer, {k128x64, k128x32}, {"kn"});
    add("first_mma", Family::FirstFilters, {k160x64, k32x32}, {"mn"});
    return kernels;
  }();
  return all;
}

std::vector<std::string> switchable_kernels() {
  std::vector<std::string> names{kAddPartsKernel};
  for (const ProductKernel& kernel : product_kernels()) names.push_back(kernel.name);
  return names;
}

std::optional<KernelFit> fit_kernel(const ProductKernel& kernel, int k, MatMulArguments& arguments) {
  const MatMul& op = arguments.op;
  if (kernel.family == Family::ColumnSums) {
    return sums_columns(op) ? std::optional(KernelFit{kSumSharedBytes}) : std::nullopt;
  }
  // A bias's gradient is a plain sum, at any precision.
  if (kernel.tensor_cores != (arguments.precision != Precision::Fp32 && !sums_columns(op)) ||
      kernel.a_k_contiguous != is_a_k_contiguous(op) || kernel.b_k_contiguous != is_b_k_contiguous(op)) {
    return std::nullopt;
  }
  if (kernel.family == Family::Slab) return fit_slab(kernel, arguments);
  if (kernel.family == Family::FirstLayer) return fit_first_layer(kernel, k, arguments);
  if (kernel.takes_sums()) return fit_filters(kernel, k, arguments);
  return within_limit(
      general_shared_bytes(kernel.tile, arguments.stages, kernel.a_k_contiguous, kernel.b_k_contiguous), 0);
}

}  // namespace covey::cuda
