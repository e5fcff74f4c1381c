// Evaluation's 3x3 and 5x5 convolutions, by Winograd's method: squares of the image and the filters are
// transformed, and then take 36 small products in place of one with 144 or 100 multiplications a square.
// It rounds about ten times as much, which in training would flip more ReLUs, so training does without it.
#include <algorithm>
#include <array>

#include "engine/cpu/products.h"
#include "engine/cpu/storage.h"

namespace covey::cpu {
namespace {

constexpr int kPoints = kSpan * kSpan;
constexpr int kSquaresAtOnce = 24;
constexpr int kMostChannels = 256;
constexpr int kMostFilters = 128 * 256;  // inputs by outputs; beyond this, their transforms leave the caches

// How the output is cut into squares.
struct Squares {
  int taps;  // along one side, as the next two are
  int side;
  int down;
  int across;

  explicit Squares(const Operand& patches)
      : taps(patches.summed.middle),
        side(std::max(kSpan + 1 - taps, 1)),
        down(ceil_div(patches.free.middle, side)),
        across(ceil_div(patches.free.inner, side)) {}
};

struct Square {
  int image;
  int top;
  int left;
};

// One matrix for each point. The gap keeps them out of each other's cache sets.
struct Planes {
  float* data;
  int64_t stride;

  Planes(std::vector<float>& storage, int64_t floats)
      : data(room_in(storage, kPoints * (floats + kColumnUnit))), stride(floats + kColumnUnit) {}

  std::array<float*, kPoints> at(int64_t offset) const {
    std::array<float*, kPoints> places{};
    for (int point = 0; point < kPoints; ++point) places[point] = data + point * stride + offset;
    return places;
  }
};

class WinogradProduct {
 public:
  WinogradProduct(const Factors& factors, std::vector<float>& storage)
      : factors_(factors),
        images_(factors.op.a),
        squares_(images_),
        transforms_(squares_.taps == 3 ? factors.context.simd.three_taps : factors.context.simd.five_taps),
        channels_(images_.summed.inner),
        filters_(storage, int64_t{channels_} * factors.n) {
    std::array<const float*, kPoints> taps{};
    for (int channel = 0; channel < channels_; ++channel) {
      for (int64_t tap = 0; tap < factors.k / channels_; ++tap) {
        taps[tap] = factors.b + (tap * channels_ + channel) * factors.op.b.channels;
      }
      transforms_.of_filters(taps.data(), filters_.at(int64_t{channel} * factors.n).data(), factors.n);
    }
  }

  int square_count() const {
    const int images =
        factors_.op.pooling.patch_rows(factors_.m) / (images_.free.middle * images_.free.inner);
    return images * squares_.down * squares_.across;
  }

  void compute(int first, int count) const {
    thread_local std::vector<float> storage[2];
    const Planes inputs(storage[0], int64_t{kSquaresAtOnce} * channels_);
    const Planes sums(storage[1], int64_t{kSquaresAtOnce} * factors_.n);
    for (int i = 0; i < count; ++i) {
      transforms_.of_inputs(pixels_under(square(first + i)).data(), inputs.at(int64_t{i} * channels_).data(),
                            channels_);
    }
    multiply(inputs, sums, count);
    for (int i = 0; i < count; ++i) write(square(first + i), sums.at(int64_t{i} * factors_.n).data());
  }

 private:
  Square square(int index) const {
    return {index / squares_.across / squares_.down, index / squares_.across % squares_.down * squares_.side,
            index % squares_.across * squares_.side};
  }

  std::array<const float*, kPoints> pixels_under(const Square& square) const {
    static constexpr float kPadding[kMostChannels] = {};
    std::array<const float*, kPoints> pixels{};
    for (int point = 0; point < kPoints; ++point) {
      const int y = images_.top + square.top + point / kSpan;
      const int x = images_.left + square.left + point % kSpan;
      const bool inside = y >= 0 && y < images_.height && x >= 0 && x < images_.width;
      const int64_t pixel = (int64_t{square.image} * images_.height + y) * images_.width + x;
      pixels[point] = inside ? factors_.a + pixel * images_.channels : kPadding;
    }
    return pixels;
  }

  void multiply(const Planes& inputs, const Planes& sums, int rows) const {
    int64_t a_rows[kSquaresAtOnce];
    int64_t a_steps[kMostChannels];
    int64_t b_steps[kMostChannels];
    Walk{.strides = {channels_}}.offsets(0, rows, a_rows);
    Walk{.strides = {1}}.offsets(0, channels_, a_steps);
    Walk{.strides = {factors_.n}}.offsets(0, channels_, b_steps);
    const int64_t first_column = 0;
    const int steps = kPackedFloats / factors_.n;
    for (int point = 0; point < kPoints; ++point) {
      for (int step = 0; step < channels_; step += steps) {
        factors_.context.simd.multiply(
            {inputs.data + point * inputs.stride, a_rows, a_steps + step,
             filters_.data + point * filters_.stride, &first_column, b_steps + step, true, rows, factors_.n,
             std::min(steps, channels_ - step), step == 0, sums.data + point * sums.stride, factors_.n});
      }
    }
  }

  // The outputs are put in the order of the product's rows: window by window, which with no pool is pixel by
  // pixel.
  void write(const Square& square, const float* const* sums) const {
    const Pooling& pooling = factors_.op.pooling;
    const int window = pooling.down.window.value;
    const int side = squares_.side;
    const int n = factors_.n;
    alignas(64) float outputs[4 * 4 * kMostChannels];
    std::array<float*, 16> places{};
    for (int y = 0; y < side; ++y) {
      for (int x = 0; x < side; ++x) {
        places[y * side + x] =
            outputs +
            int64_t{n} * (window == 1 ? y * side + x : y / 2 * 2 * side + x / 2 * 4 + y % 2 * 2 + x % 2);
      }
    }
    transforms_.of_sums(sums, places.data(), n);
    const int height = images_.free.middle / window;
    const int width = images_.free.inner / window;
    const int left = square.left / window;
    const int across = std::min(side / window, width - left);
    for (int y = square.top / window, line = 0; line < side && y < height && across > 0;
         ++y, line += window) {
      const int64_t first = (int64_t{square.image} * height + y) * width + left;
      finish(factors_,
             {outputs + int64_t{line} * side * n, n, across * pooling.taps(), n, first * pooling.taps(), 0});
    }
  }

  const Factors& factors_;
  const Operand& images_;
  Squares squares_;
  const Winograd& transforms_;
  int channels_;
  Planes filters_;
};

}  // namespace

bool suits_winograd(const MatMul& op) {
  const Operand& patches = op.a;
  const Squares squares(patches);
  const int channels = patches.summed.inner;
  const auto is_vectors = [](int count) { return count % kColumnUnit == 0 && count <= kMostChannels; };
  const auto moves_by_one = [](const Move& down, const Move& across) { return down.y == 1 && across.x == 1; };
  const int window = op.pooling.down.window.value;
  const int outputs = patches.free.middle * patches.free.inner;
  return (squares.taps == 3 || squares.taps == 5) && op.k.size == squares.taps * squares.taps * channels &&
         moves_by_one(patches.free.moves[1], patches.free.moves[2]) &&
         moves_by_one(patches.summed.moves[0], patches.summed.moves[1]) && is_vectors(channels) &&
         is_vectors(op.n.size) && channels * op.n.size <= kMostFilters && window <= 2 &&
         op.pooling.across.window.value == window &&
         int64_t{2} * squares.down * squares.across * kPoints <=
             int64_t{outputs} * squares.taps * squares.taps;
}

void multiply_by_winograd(const Factors& factors) {
  thread_local std::vector<float> filters;
  const WinogradProduct product(factors, filters);
  factors.context.count(int64_t{product.square_count()} * kPoints * factors.op.a.summed.inner * factors.n);
  factors.context.team.share_range(product.square_count(), kSquaresAtOnce, [&](int64_t begin, int64_t end) {
    product.compute(static_cast<int>(begin), static_cast<int>(end - begin));
  });
}

}  // namespace covey::cpu
