#include "engine/launch_groups.h"

#include <algorithm>
#include <optional>

namespace covey {
namespace {

// A longer sum is worth cutting into parts.
constexpr int kMostShortRows = 511;

// One block takes a whole image through every stage, so it should stay in that multiprocessor's cache.
constexpr int kMostImageValues = 32768;

using Instructions = std::span<const Instruction>;

template <class... Stages>
struct StageTypes {
  template <class Op>
  static constexpr bool kHas = (std::is_same_v<Op, Stages> || ...);
};

struct ImageStage {
  int images;  // of an example
  bool is_norm;
};

// Empty unless each image of its output depends on that image alone.
template <class Op>
std::optional<ImageStage> as_image_stage(const Op& op) {
  if constexpr (!WithImageStages<StageTypes>::kHas<Op>) {
    return std::nullopt;
  } else if constexpr (requires { op.shape.group; }) {
    if (op.shape.group == 0 || op.shape.values() > kMostImageValues) return std::nullopt;
    return ImageStage{op.shape.images.size, true};
  } else {
    const Grid grid = op.grid();
    const bool is_laid_out_by_image = !std::is_same_v<Op, Map> || grid.images.size == 1;
    if (grid.images.per != Extent::Per::BatchRow || grid.images.row >= 0 || !is_laid_out_by_image ||
        int64_t{grid.height} * grid.width * grid.channels > kMostImageValues) {
      return std::nullopt;
    }
    return ImageStage{grid.images.size, false};
  }
}

size_t image_stages(Instructions program) {
  size_t count = 0;
  bool has_norm = false;
  for (int images = 0; count < std::min<size_t>(program.size(), kMostImageStages); ++count) {
    const auto stage = std::visit([](const auto& op) { return as_image_stage(op); }, program[count]);
    if (!stage || (count > 0 && stage->images != images)) break;
    images = stage->images;
    has_norm = has_norm || stage->is_norm;
  }
  return has_norm ? count : 0;
}

size_t short_sums(Instructions program, int batch) {
  const auto end = std::ranges::find_if(program, [&](const auto& op) { return !is_short_sum(op, batch); });
  return std::min<size_t>(end - program.begin(), kMostJoinedSums);
}

bool is_bias_gradient_of(const MatMul& product, const MatMul& sums) {
  return sums_columns(sums) && !product.a.plain && product.k.per == Extent::Per::BatchRow &&
         same_place(product.b.ref, sums.b.ref) && product.b.ref.offset == sums.b.ref.offset &&
         product.n.size == sums.n.size;
}

LaunchGroup first_group(Instructions program, int batch, const Switches& switches) {
  using Kind = LaunchGroup::Kind;
  if (const size_t count = image_stages(program); count > 1 && switches.on(Feature::ImageStages)) {
    return {Kind::ImageStages, program.first(count)};
  }
  if (const size_t count = short_sums(program, batch); count > 1 && switches.on(Feature::ShortSums)) {
    return {Kind::ShortSums, program.first(count)};
  }
  const auto* first = std::get_if<MatMul>(&program.front());
  const auto* second = program.size() > 1 ? std::get_if<MatMul>(&program[1]) : nullptr;
  if (first != nullptr && second != nullptr) {
    if (is_bias_gradient_of(*first, *second) && switches.on(Feature::BiasSums)) {
      return {Kind::ProductWithSums, program.first(2)};
    }
    if (second->epilogue.scale_by_age && switches.on(Feature::Pairs)) return {Kind::Pair, program.first(2)};
  }
  return {Kind::Single, program.first(1)};
}

}  // namespace

bool is_short_sum(const Instruction& instruction, int batch) {
  const auto* product = std::get_if<MatMul>(&instruction);
  return product != nullptr && sums_columns(*product) && product->epilogue.addend == Epilogue::Addend::None &&
         product->k.per == Extent::Per::BatchRow && int64_t{product->k.size} * batch <= kMostShortRows;
}

bool makes_weight_gradient(const Instruction& instruction) {
  const auto* product = std::get_if<MatMul>(&instruction);
  return product != nullptr && (product->out.space == Space::Local || product->out.space == Space::Gradient);
}

std::vector<LaunchGroup> launch_groups(Instructions program, int batch, const Switches& switches) {
  std::vector<LaunchGroup> groups;
  while (!program.empty()) {
    program = program.subspan(groups.emplace_back(first_group(program, batch, switches)).instructions.size());
  }
  return groups;
}

}  // namespace covey
