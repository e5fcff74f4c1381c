// A convolution's two gradients by Winograd's method along the lines. That of its input is a convolution with
// the filters turned round. That of its filters adds up transformed inputs times transformed gradients.
#include <algorithm>

#include "engine/cpu/winograd.h"

namespace covey::cpu {
namespace {

// The same sums, over the taps in the opposite order.
MatMul as_forward(MatMul op) {
  Operand& patches = op.a;
  patches.top -= patches.summed.middle - 1;
  patches.left -= patches.summed.middle - 1;
  patches.summed.moves[0].y *= -1;
  patches.summed.moves[1].x *= -1;
  op.b = summed_down_columns(op.b.ref, op.n.size);
  return op;
}

// The convolution whose filters' gradient this is.
MatMul convolution_of(MatMul op) {
  op.a = transposed(op.a);
  std::swap(op.m, op.k);
  return op;
}

class FilterGradient {
 public:
  // For a filter's row and an input channel, the sums of each output channel.
  using Matrices = PointMatrices<span_of(5)>;

  // `forward` describes the convolution, and has the gradient of its output as `b`.
  explicit FilterGradient(const Factors& forward)
      : forward_(forward),
        transforms_(transforms_for(forward)),
        taps_(forward.op.a.summed.middle),
        channels_(forward.op.a.summed.inner),
        height_(forward.op.a.free.middle),
        width_(forward.op.a.free.inner),
        across_(ceil_div(width_, kSquareSide)) {}

  int rows() const { return taps_ * channels_; }
  int points() const { return span_of(taps_); }

  int64_t multiplications() const {
    return int64_t{image_count(forward_)} * height_ * across_ * points() * rows() * forward_.n;
  }

  void add_image(int image, const Matrices& sums) const {
    constexpr int kSegmentsAtOnce = 128;
    const int band = ceil_div(height_, ceil_div(height_ * across_, kSegmentsAtOnce));
    for (int top = 0; top < height_; top += band) add_band(image, top, std::min(band, height_ - top), sums);
  }

  void write(const Matrices& sums, const Factors& product) const {
    const int n = forward_.n;
    thread_local std::vector<float> storage;
    float* filters = room_in(storage, int64_t{rows()} * n);
    std::array<float*, 5> taps{};
    for (int y = 0; y < taps_; ++y) {
      for (int x = 0; x < taps_; ++x) taps.at(x) = filters + int64_t{x} * channels_ * n;
      transforms_.to_filters(sums.at(int64_t{y} * channels_ * n).data(), taps.data(), channels_ * n);
      finish(product, {filters, n, rows(), n, int64_t{y} * rows(), 0});
    }
  }

 private:
  void add_band(int image, int top, int lines, const Matrices& sums) const {
    const int segments = lines * across_;
    thread_local std::vector<float> storage[2];
    const Matrices inputs(storage[0], int64_t{lines + taps_ - 1} * across_ * channels_, points());
    const Matrices gradients(storage[1], int64_t{segments} * forward_.n, points());
    transform_input_lines(forward_, image, top, lines + taps_ - 1, inputs);
    for (int segment = 0; segment < segments; ++segment)
      transform_gradient(image, top, segment, segments, gradients);
    thread_local std::vector<int64_t> offsets;
    offsets.resize(rows() + segments);
    Walk{0, 1, channels_, {int64_t{across_} * channels_, 0, 1}}.offsets(0, rows(), offsets.data());
    Walk{.strides = {channels_}}.offsets(0, segments, &offsets[rows()]);
    for (int point = 0; point < points(); ++point) {
      forward_.context.simd.multiply_panels({inputs.of(point), offsets.data(), &offsets[rows()],
                                             gradients.of(point), nullptr, nullptr, true, rows(), forward_.n,
                                             segments, false, sums.of(point), forward_.n});
    }
  }

  // Straight into the panels that the product reads.
  void transform_gradient(int image, int top, int segment, int segments, const Matrices& panels) const {
    static constexpr float kBeyondLine[kMostWinogradChannels] = {};
    const int64_t line = (int64_t{image} * height_ + top + segment / across_) * width_;
    const int panel = forward_.context.simd.panel_columns;
    std::array<const float*, kSquareSide> pixels{};
    for (int column = 0; column < forward_.n; column += panel) {
      const int width = std::min(panel, forward_.n - column);
      for (int i = 0, x = segment % across_ * kSquareSide; i < kSquareSide; ++i, ++x)
        pixels[i] = x < width_ ? forward_.b + (line + x) * forward_.op.b.channels + column : kBeyondLine;
      transforms_.of_gradients(pixels.data(), panels.at(column * segments + segment * width).data(), width);
    }
  }

  const Factors& forward_;
  const Winograds& transforms_;
  int taps_;
  int channels_;
  int height_;
  int width_;
  int across_;  // segments in a line
};

}  // namespace

bool suits_winograd_input_gradient(const MatMul& op) {
  return !op.b.plain && op.pooling.of == Pooling::Of::Nothing && suits_winograd_lines(as_forward(op));
}

void multiply_winograd_input_gradient(const Factors& factors) {
  const MatMul forward = as_forward(factors.op);
  const int taps = forward.a.summed.middle * forward.a.summed.middle;
  const int64_t outputs = forward.a.summed.inner;
  const int64_t inputs = factors.n;
  const int64_t row = factors.op.b.channels;
  thread_local std::vector<float> storage;
  float* turned = room_in(storage, taps * outputs * inputs);
  for (int64_t tap = 0; tap < taps; ++tap) {
    const float* source = factors.b + (taps - 1 - tap) * inputs * row;
    for (int64_t output = 0; output < outputs; ++output) {
      for (int64_t input = 0; input < inputs; ++input)
        turned[(tap * outputs + output) * inputs + input] = source[input * row + output];
    }
  }
  multiply_by_winograd_lines({forward, factors.context, factors.a, turned, factors.m, factors.n, factors.k});
}

bool suits_winograd_filter_gradient(const MatMul& op) {
  // Inputs by outputs. Beyond this, the sums leave the caches.
  constexpr int kMostFilters = 128 * 64;
  return op.k.per == Extent::Per::BatchRow && op.pooling.of == Pooling::Of::Nothing && !op.a.plain &&
         op.a.free.inner * op.n.size <= kMostFilters && suits_winograd_lines(convolution_of(op));
}

void multiply_winograd_filter_gradient(const Factors& factors) {
  // Threads can share so many parts of the batch, whose sums are then added in order.
  constexpr int kMostParts = 4;
  const MatMul convolution = convolution_of(factors.op);
  const Factors forward{convolution, factors.context, factors.a, factors.b, factors.k, factors.n, factors.m};
  const FilterGradient gradient(forward);
  factors.context.count(gradient.multiplications());
  const int images = image_count(forward);
  const int parts = std::clamp(images, 1, kMostParts);
  thread_local std::array<std::vector<float>, kMostParts> storage;
  std::vector<FilterGradient::Matrices> sums;
  sums.reserve(parts);
  for (int part = 0; part < parts; ++part)
    sums.emplace_back(storage.at(part), int64_t{gradient.rows()} * factors.n, gradient.points());
  const int64_t floats = sums[0].stride * gradient.points();
  factors.context.thread_pool.share(parts, [&](int64_t part) {
    std::fill_n(sums[part].data, floats, 0.0F);
    for (int64_t image = images * part / parts; image < images * (part + 1) / parts; ++image)
      gradient.add_image(static_cast<int>(image), sums[part]);
  });
  for (int part = 1; part < parts; ++part)
    factors.context.simd.add_scaled(sums[0].data, 1, sums[part].data, nullptr, floats);
  gradient.write(sums[0], factors);
}

}  // namespace covey::cpu
