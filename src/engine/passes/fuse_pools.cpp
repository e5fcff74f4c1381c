// The input of a max-pool, and its gradient, are a network's largest arrays. Where the windows lie side by
// side, the product before the pool can keep only each window's largest sum, and the products of the backward
// pass can read the pooled gradient, of which the full one is a copy spread out with zeros.
#include <algorithm>
#include <bit>
#include <map>
#include <span>

#include "engine/passes/passes.h"

namespace covey {
namespace {

// A GPU spreads a pool's gradient once for all the taps only where some whole lines fit its shared memory.
constexpr int kWidestSlab = 64;

bool lies_side_by_side(const Slide& slide) {
  return slide.kernel == slide.stride.value && slide.pad == 0 && slide.dilation == 1 &&
         slide.outputs * slide.kernel <= slide.inputs;
}

bool can_fuse(const Windows& windows) {
  return lies_side_by_side(windows.down) && lies_side_by_side(windows.across) && windows.taps() > 1;
}

Pooling pooling_of(Pooling::Of of, const Windows& windows, Ref choice) {
  const auto side = [](const Slide& slide) {
    return Pooling::Side{Divisor(slide.inputs), Divisor(slide.kernel), Divisor(slide.outputs)};
  };
  return {of, side(windows.down), side(windows.across), choice};
}

Extent window_count(const Windows& windows) {
  return per_row(windows.images.size * windows.down.outputs * windows.across.outputs);
}

bool counts_pixels(const Extent& extent, const Windows& windows) {
  return extent.per == Extent::Per::BatchRow &&
         extent.size == windows.images.size * windows.down.inputs * windows.across.inputs;
}

bool walks_pixels(const Operand& operand, const Axis& axis, const Windows& windows) {
  return operand.plain || (axis.middle == windows.down.inputs && axis.inner == windows.across.inputs);
}

class PoolFuser {
 public:
  PoolFuser(Step& step, const DeviceTraits& device)
      : step_(step), program_(step.instructions), users_(users_of_buffers(step)), device_(device) {}

  // Each returns the instructions that stand in for the one that it is given.
  Program fuse(const MaxPool& pool) {
    const Windows& windows = pool.windows;
    const std::vector<size_t>& users = users_[pool.in.id];
    auto* product = std::get_if<MatMul>(&program_[users.front()]);
    if (product == nullptr || users.size() != 2 || !can_fuse(windows) || windows.taps() > kMostPooledTaps ||
        !std::has_single_bit(static_cast<unsigned>(windows.taps())) || !counts_pixels(product->m, windows) ||
        !walks_pixels(product->a, product->a.free, windows) || product->n.size != windows.channels) {
      return {pool};
    }
    product->pooling = pooling_of(Pooling::Of::Output, windows, pool.choice);
    product->m = per_row(window_count(windows).size * windows.taps());
    product->out = pool.out;
    return {};
  }

  Program fuse(MaxPoolGradient spread) {
    const Windows& windows = spread.windows;
    if (!can_fuse(windows) || !device_.switches.on(Feature::Unpooling)) return {spread};
    std::vector<std::pair<MatMul*, Use>> readers;
    for (const size_t position : std::span(users_[spread.out.id]).subspan(1)) {
      auto* product = std::get_if<MatMul>(&program_[position]);
      readers.emplace_back(product, product != nullptr ? use_of(*product, spread) : Use::Other);
    }
    const auto count = [&](Use use) {
      return std::ranges::count(readers, use, &std::pair<MatMul*, Use>::second);
    };
    const bool needs_spread = count(Use::Other) > 0;
    if (count(Use::Other) == std::ssize(readers)) return {spread};

    Program replacement;
    if (spread.gate.space != Space::None) {
      const int width = window_count(windows).size * windows.channels;
      const Ref gated = step_.add_buffer(width);
      replacement.emplace_back(Pointwise{Pointwise::Function::Gate, spread.in, spread.gate, gated, width});
      spread.in = gated;
      spread.gate = {};
    }
    for (const auto& [product, use] : readers) {
      // A dense product reads the spread gradient faster, if there is one anyway.
      if (use != Use::Weights || device_.sparse_products || !needs_spread) redirect(product, use, spread);
    }
    if (needs_spread) replacement.emplace_back(spread);
    return replacement;
  }

 private:
  // Which gradient a product makes of the spread one.
  enum class Use { Bias, Weights, Input, Other };

  Use use_of(const MatMul& product, const MaxPoolGradient& spread) const {
    const Windows& windows = spread.windows;
    const Operand& a = product.a;
    const Operand& b = product.b;
    if (same_place(b.ref, spread.out) && b.plain && runs_along_channels(b.free) &&
        product.n.size == windows.channels && counts_pixels(product.k, windows)) {
      if (a.ref.space == Space::One) return Use::Bias;
      return walks_pixels(a, a.summed, windows) ? Use::Weights : Use::Other;
    }
    const bool reads_patches = same_place(a.ref, spread.out) && !a.plain && a.height == windows.down.inputs &&
                               a.width == windows.across.inputs && a.channels == windows.channels &&
                               a.summed.inner == windows.channels && runs_along_channels(a.summed) &&
                               product.m.per == Extent::Per::BatchRow;
    // A transposed convolution walks its gradient forwards, and perhaps with a stride.
    const bool walks_backwards = a.top >= 0 && a.left >= 0 && a.summed.moves[0].y <= 0 &&
                                 a.summed.moves[1].x <= 0 && a.free.moves[1].y == 1 && a.free.moves[2].x == 1;
    const bool fits_slab = device_.tensor_cores && a.channels % kAlignedFloats == 0 && a.width <= kWidestSlab;
    return reads_patches && walks_backwards && (device_.sparse_products || fits_slab) ? Use::Input
                                                                                      : Use::Other;
  }

  static void redirect(MatMul* product, Use use, const MaxPoolGradient& spread) {
    if (use == Use::Other) return;
    (use == Use::Input ? product->a : product->b).ref = spread.in;
    if (use == Use::Bias) {
      product->k = window_count(spread.windows);
    } else {
      product->pooling = pooling_of(use == Use::Input ? Pooling::Of::Left : Pooling::Of::Right,
                                    spread.windows, spread.choice);
    }
  }

  Step& step_;
  Program& program_;
  std::vector<std::vector<size_t>> users_;
  const DeviceTraits& device_;
};

}  // namespace

void fuse_pools(Step& step, const DeviceTraits& device) {
  PoolFuser fuser(step, device);
  std::map<size_t, Program> replacements;
  for (size_t position = 0; position < step.instructions.size(); ++position) {
    const Instruction& instruction = step.instructions[position];
    if (const auto* pool = std::get_if<MaxPool>(&instruction)) replacements[position] = fuser.fuse(*pool);
    if (const auto* spread = std::get_if<MaxPoolGradient>(&instruction)) {
      replacements[position] = fuser.fuse(*spread);
    }
  }
  Program program;
  for (size_t position = 0; position < step.instructions.size(); ++position) {
    const Program& stand_ins =
        replacements.try_emplace(position, Program{step.instructions[position]}).first->second;
    for (const Operation& operation : stand_ins)
      program.emplace_back(operation, step.instructions[position].layer);
  }
  step.instructions = std::move(program);
}

}  // namespace covey
