// Training's 3x3 and 5x5 convolutions, by Winograd's method along the image's lines and plain sums down its
// columns. That halves the multiplications, and rounds about as little as the plain product.
#include <algorithm>

#include "engine/cpu/winograd.h"

namespace covey::cpu {
namespace {

constexpr int kMostSpan = span_of(5);

// Of kSquareSide outputs. So many stay in the nearer caches.
constexpr int kSegmentsAtOnce = 60;

class LineConvolution {
 public:
  LineConvolution(const Factors& factors, std::vector<float>& storage)
      : factors_(factors),
        transforms_(transforms_for(factors).by_line),
        taps_(factors.op.a.summed.middle),
        channels_(factors.op.a.summed.inner),
        window_(factors.op.pooling.down.window.value),
        height_(factors.op.a.free.middle / window_ * window_),
        across_(ceil_div(factors.op.a.free.inner, kSquareSide)),
        bands_(ceil_div(height_ * across_, kSegmentsAtOnce)),
        band_height_(round_up(ceil_div(height_, bands_), window_)),
        filters_(storage, int64_t{steps()} * factors.n, span_of(taps_)) {
    bands_ = ceil_div(height_, band_height_);
    std::array<const float*, kMostSpan> line{};
    const int panel = factors.context.simd.panel_columns;
    for (int column = 0; column < factors.n; column += panel) {
      const int width = std::min(panel, factors.n - column);
      for (int step = 0; step < steps(); ++step) {
        for (int x = 0; x < taps_; ++x) {
          const int64_t row = (step / channels_ * taps_ + x) * channels_ + step % channels_;
          line[x] = factors.b + row * factors.op.b.channels + column;
        }
        transforms_.of_filters(line.data(), filters_.at(column * steps() + step * width).data(), width);
      }
    }
  }

  int band_count() const { return image_count(factors_) * bands_; }

  int64_t multiplications() const {
    return int64_t{image_count(factors_)} * height_ * across_ * span_of(taps_) * steps() * factors_.n;
  }

  // A band is some whole lines of one image.
  void compute(int band) const {
    const int image = band / bands_;
    const int top = band % bands_ * band_height_;
    const int lines = std::min(band_height_, height_ - top);
    thread_local std::vector<float> storage[2];
    const Matrices inputs(storage[0], int64_t{lines + taps_ - 1} * across_ * channels_, span_of(taps_));
    const Matrices sums(storage[1], int64_t{lines} * across_ * factors_.n, span_of(taps_));
    transform_input_lines(factors_, image, top, lines + taps_ - 1, inputs);
    multiply(inputs, sums, lines * across_);
    for (int line = 0; line < lines; line += window_) write(sums, line, image, top + line);
  }

 private:
  using Matrices = PointMatrices<kMostSpan>;

  int steps() const { return taps_ * channels_; }

  void multiply(const Matrices& inputs, const Matrices& sums, int rows) const {
    thread_local std::vector<int64_t> offsets;
    offsets.resize(rows + steps());
    Walk{.strides = {channels_}}.offsets(0, rows, offsets.data());
    Walk{0, 1, channels_, {int64_t{across_} * channels_, 0, 1}}.offsets(0, steps(), &offsets[rows]);
    for (int point = 0; point < sums.points; ++point) {
      factors_.context.simd.multiply_panels({inputs.of(point), offsets.data(), &offsets[rows],
                                             filters_.of(point), nullptr, nullptr, true, rows, factors_.n,
                                             steps(), true, sums.of(point), factors_.n});
    }
  }

  // One line of windows, in the order of the product's rows. With no pool, a window is a pixel.
  void write(const Matrices& sums, int line, int image, int y) const {
    const int64_t n = factors_.n;
    thread_local std::vector<float> storage;
    float* outputs = room_in(storage, n * across_ * kSquareSide * window_);
    std::array<float*, kSquareSide> places{};
    for (int down = 0; down < window_; ++down) {
      for (int segment = 0; segment < across_; ++segment) {
        for (int i = 0, x = segment * kSquareSide; i < kSquareSide; ++i, ++x)
          places[i] = outputs + n * (window_ == 1 ? x : x / 2 * 4 + down * 2 + x % 2);
        transforms_.of_sums(sums.at(((line + down) * across_ + segment) * n).data(), places.data(),
                            factors_.n);
      }
    }
    const int rows = factors_.op.a.free.inner / window_ * window_ * window_;
    const int64_t first = (int64_t{image} * height_ + y) / window_ * rows;
    finish(factors_, {outputs, factors_.n, rows, factors_.n, first, 0});
  }

  const Factors& factors_;
  const Winograd& transforms_;
  int taps_;
  int channels_;
  int window_;
  int height_;  // without a last line that the pool leaves out
  int across_;  // segments in a line
  int bands_;   // in an image
  int band_height_;
  Matrices filters_;
};

}  // namespace

bool suits_winograd_lines(const MatMul& op) {
  const int taps = op.a.summed.middle;
  const int width = op.a.free.inner;
  // The transforms take back about a fifth of what is saved.
  return has_winograd_form(op) && 7 * ceil_div(width, kSquareSide) * span_of(taps) <= 4 * width * taps;
}

void multiply_by_winograd_lines(const Factors& factors) {
  thread_local std::vector<float> filters;
  const LineConvolution convolution(factors, filters);
  factors.context.count(convolution.multiplications());
  factors.context.thread_pool.share(convolution.band_count(),
                                    [&](int64_t band) { convolution.compute(static_cast<int>(band)); });
}

}  // namespace covey::cpu
