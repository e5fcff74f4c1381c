// What the two forms of Winograd's convolution share.
#pragma once

#include <array>

#include "engine/cpu/products.h"
#include "engine/cpu/storage.h"

namespace covey::cpu {

constexpr int kMostWinogradChannels = 256;

// One matrix for each point of a transform. The gap keeps them out of each other's cache sets.
template <int kMostPoints>
struct PointMatrices {
  float* data;
  int64_t stride;
  int points;

  PointMatrices(std::vector<float>& storage, int64_t floats, int count)
      : data(room_in(storage, count * (floats + kColumnUnit))), stride(floats + kColumnUnit), points(count) {}

  float* of(int point) const { return data + point * stride; }

  std::array<float*, kMostPoints> at(int64_t offset) const {
    std::array<float*, kMostPoints> places{};
    for (int point = 0; point < points; ++point) places[point] = of(point) + offset;
    return places;
  }
};

// Zeros, where it lies off the image.
inline const float* input_pixel(const Factors& factors, int image, int y, int x) {
  static constexpr float kPadding[kMostWinogradChannels] = {};
  const Operand& images = factors.op.a;
  y += images.top;
  x += images.left;
  if (y < 0 || y >= images.height || x < 0 || x >= images.width) return kPadding;
  return factors.a + ((int64_t{image} * images.height + y) * images.width + x) * images.channels;
}

inline int image_count(const Factors& factors) {
  return factors.op.pooling.patch_rows(factors.m) / (factors.op.a.free.middle * factors.op.a.free.inner);
}

inline const Winograds& transforms_for(const Factors& factors) {
  return factors.op.a.summed.middle == 3 ? factors.context.simd.three_taps : factors.context.simd.five_taps;
}

// Each line's segments in turn, from the line `top` of the padded image.
template <int kMostPoints>
void transform_input_lines(const Factors& factors, int image, int top, int lines,
                           const PointMatrices<kMostPoints>& inputs) {
  const Winograd::Transform transform = transforms_for(factors).by_line.of_inputs;
  const int channels = factors.op.a.summed.inner;
  std::array<const float*, kMostPoints> pixels{};
  int64_t segment = 0;
  for (int y = top; y < top + lines; ++y) {
    for (int left = 0; left < factors.op.a.free.inner; left += kSquareSide, ++segment) {
      for (int x = 0; x < inputs.points; ++x) pixels[x] = input_pixel(factors, image, y, left + x);
      transform(pixels.data(), inputs.at(segment * channels).data(), channels);
    }
  }
}

// A 3x3 or 5x5 convolution at stride 1, of whole vectors, with no pool but one of 2x2.
inline bool has_winograd_form(const MatMul& op) {
  // Inputs by outputs. Beyond this, the filters' transforms leave the caches.
  constexpr int kMostFilters = 128 * 256;
  const Operand& patches = op.a;
  const int taps = patches.summed.middle;
  const int channels = patches.summed.inner;
  const auto is_vectors = [](int count) {
    return count % kColumnUnit == 0 && count <= kMostWinogradChannels;
  };
  const auto moves_by_one = [](const Move& down, const Move& across) { return down.y == 1 && across.x == 1; };
  const int window = op.pooling.down.window.value;
  const bool is_forward = op.pooling.of == Pooling::Of::Nothing || op.pooling.of == Pooling::Of::Output;
  return is_forward && (taps == 3 || taps == 5) && op.k.size == taps * taps * channels &&
         moves_by_one(patches.free.moves[1], patches.free.moves[2]) &&
         moves_by_one(patches.summed.moves[0], patches.summed.moves[1]) && is_vectors(channels) &&
         is_vectors(op.n.size) && channels * op.n.size <= kMostFilters && window <= 2 &&
         op.pooling.across.window.value == window;
}

}  // namespace covey::cpu
