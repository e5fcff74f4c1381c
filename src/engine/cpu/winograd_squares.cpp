// Evaluation's 3x3 and 5x5 convolutions, by Winograd's method: squares of the image and the filters are
// transformed, and then take 36 or 64 small products in place of one with 144 or 400 multiplications a
// square. It rounds tens of times as much, which in training would flip more ReLUs.
#include <algorithm>

#include "engine/cpu/winograd.h"

namespace covey::cpu {
namespace {

constexpr int kMostPoints = span_of(5) * span_of(5);
constexpr int kSquaresAtOnce = 12;

// How the output is cut into squares.
struct Squares {
  int taps;  // along one side, as the next two are
  int down;
  int across;

  explicit Squares(const Operand& patches)
      : taps(patches.summed.middle),
        down(ceil_div(patches.free.middle, kSquareSide)),
        across(ceil_div(patches.free.inner, kSquareSide)) {}

  int span() const { return span_of(taps); }
  int points() const { return span() * span(); }
};

struct Square {
  int image;
  int top;
  int left;
};

using Planes = PointMatrices<kMostPoints>;

class SquareConvolution {
 public:
  SquareConvolution(const Factors& factors, std::vector<float>& storage)
      : factors_(factors),
        images_(factors.op.a),
        squares_(images_),
        transforms_(transforms_for(factors).by_square),
        channels_(images_.summed.inner),
        filters_(storage, int64_t{channels_} * factors.n, squares_.points()) {
    std::array<const float*, kMostPoints> taps{};
    const int panel = factors.context.simd.panel_columns;
    for (int column = 0; column < factors.n; column += panel) {
      const int width = std::min(panel, factors.n - column);
      for (int channel = 0; channel < channels_; ++channel) {
        for (int64_t tap = 0; tap < factors.k / channels_; ++tap) {
          taps[tap] = factors.b + (tap * channels_ + channel) * factors.op.b.channels + column;
        }
        transforms_.of_filters(taps.data(), filters_.at(column * channels_ + channel * width).data(), width);
      }
    }
  }

  int points() const { return squares_.points(); }

  int square_count() const { return image_count(factors_) * squares_.down * squares_.across; }

  void compute(int first, int count) const {
    thread_local std::vector<float> storage[2];
    const Planes inputs(storage[0], int64_t{kSquaresAtOnce} * channels_, points());
    const Planes sums(storage[1], int64_t{kSquaresAtOnce} * factors_.n, points());
    for (int i = 0; i < count; ++i) {
      transforms_.of_inputs(pixels_under(square(first + i)).data(), inputs.at(int64_t{i} * channels_).data(),
                            channels_);
    }
    multiply(inputs, sums, count);
    for (int i = 0; i < count; ++i) write(square(first + i), sums.at(int64_t{i} * factors_.n).data());
  }

 private:
  Square square(int index) const {
    return {index / squares_.across / squares_.down, index / squares_.across % squares_.down * kSquareSide,
            index % squares_.across * kSquareSide};
  }

  std::array<const float*, kMostPoints> pixels_under(const Square& square) const {
    std::array<const float*, kMostPoints> pixels{};
    const int span = squares_.span();
    for (int y = 0; y < span; ++y) {
      for (int x = 0; x < span; ++x)
        pixels[y * span + x] = input_pixel(factors_, square.image, square.top + y, square.left + x);
    }
    return pixels;
  }

  void multiply(const Planes& inputs, const Planes& sums, int rows) const {
    int64_t a_rows[kSquaresAtOnce];
    int64_t a_steps[kMostWinogradChannels];
    Walk{.strides = {channels_}}.offsets(0, rows, a_rows);
    Walk{.strides = {1}}.offsets(0, channels_, a_steps);
    for (int point = 0; point < points(); ++point) {
      factors_.context.simd.multiply_panels({inputs.of(point), a_rows, a_steps, filters_.of(point), nullptr,
                                             nullptr, true, rows, factors_.n, channels_, true, sums.of(point),
                                             factors_.n});
    }
  }

  // The outputs are put in the order of the product's rows: window by window, which with no pool is pixel by
  // pixel.
  void write(const Square& square, const float* const* sums) const {
    const Pooling& pooling = factors_.op.pooling;
    const int window = pooling.down.window.value;
    const int side = kSquareSide;
    const int n = factors_.n;
    alignas(64) float outputs[4 * 4 * kMostWinogradChannels];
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

bool suits_winograd_squares(const MatMul& op) {
  const Squares squares(op.a);
  const int64_t outputs = int64_t{op.a.free.middle} * op.a.free.inner;
  return has_winograd_form(op) && int64_t{2} * squares.down * squares.across * squares.points() <=
                                      outputs * squares.taps * squares.taps;
}

void multiply_by_winograd_squares(const Factors& factors) {
  thread_local std::vector<float> filters;
  const SquareConvolution product(factors, filters);
  factors.context.count(int64_t{product.square_count()} * product.points() * factors.op.a.summed.inner *
                        factors.n);
  factors.context.thread_pool.share_range(
      product.square_count(), kSquaresAtOnce, [&](int64_t begin, int64_t end) {
        product.compute(static_cast<int>(begin), static_cast<int>(end - begin));
      });
}

}  // namespace covey::cpu
