#include "engine/cpu/matrix_view.h"

#include <algorithm>

#include "base/portable.h"
#include "engine/cpu/kernels.h"
#include "engine/cpu/storage.h"

namespace covey::cpu {
namespace {

// The lowest and highest value that one coordinate takes.
struct Reach {
  int low = 0;
  int high = 0;

  void extend(const Axis& axis, int size, int Move::*coordinate) {
    const int counts[3] = {ceil_div(size, axis.middle * axis.inner), axis.middle, axis.inner};
    for (int level = 0; level < 3; ++level) {
      const int travel = std::max(counts[level] - 1, 0) * axis.moves[level].*coordinate;
      (travel < 0 ? low : high) += travel;
    }
  }
};

Reach reach_of(const Operand& operand, int free_size, int summed_size, int start, int Move::*coordinate) {
  Reach reach{start, start};
  reach.extend(operand.free, free_size, coordinate);
  reach.extend(operand.summed, summed_size, coordinate);
  return reach;
}

Walk walk_of(const Axis& axis, int size, int height, int width, int channels) {
  Walk walk{size, axis.middle, axis.inner};
  for (int level = 0; level < 3; ++level) {
    walk.strides[level] = stride_of(axis.moves[level], height, width, channels);
  }
  return walk;
}

// Copies the first `channels` of each pixel, and returns the copy's end.
float* copy_row(const Operand& operand, const float* source, int channels, float* target) {
  if (channels == operand.channels) return std::copy_n(source, operand.width * channels, target);
  for (int x = 0; x < operand.width; ++x) {
    target = std::copy_n(source + x * operand.channels, channels, target);
  }
  return target;
}

}  // namespace

void Walk::offsets(int first, int count, int64_t* result) const {
  if (middle == 1 && inner == 1) {
    for (int i = 0; i < count; ++i) result[i] = (first + i) * strides[0];
    return;
  }
  int low = first % inner;
  int mid = first / inner % middle;
  int high = first / inner / middle;
  for (int i = 0; i < count; ++i) {
    result[i] = high * strides[0] + mid * strides[1] + low * strides[2];
    if (++low < inner) continue;
    low = 0;
    if (++mid < middle) continue;
    mid = 0;
    ++high;
  }
}

void Walk::window_offsets(const Pooling& pooling, int first, int count, int64_t* result) const {
  const bool plain = middle == 1 && inner == 1;
  const int64_t across = plain ? strides[0] : strides[2];
  const int64_t down = plain ? across * pooling.across.pixels.value : strides[1];
  const int64_t image = plain ? across * pooling.pixels() : strides[0];
  const int height = pooling.down.window.value;
  const int width = pooling.across.window.value;
  for (int window = first / pooling.taps(); window < (first + count) / pooling.taps(); ++window) {
    int rest = window;
    int64_t corner = across * width * pooling.across.windows.take_remainder(rest);
    corner += down * height * pooling.down.windows.take_remainder(rest);
    corner += image * rest;
    for (int y = 0; y < height; ++y) {
      for (int x = 0; x < width; ++x) *result++ = corner + y * down + x * across;
    }
  }
}

int64_t floats_reached(const Operand& operand, int free_size, int summed_size) {
  const int64_t images = reach_of(operand, free_size, summed_size, 0, &Move::image).high + 1;
  return (images * operand.height * operand.width - 1) * operand.channels +
         reach_of(operand, free_size, summed_size, 0, &Move::channel).high + 1;
}

MatrixView view_of(const Operand& operand, const float* data, int free_size, int summed_size,
                   std::vector<float>& bordered, ThreadPool& thread_pool, int slack) {
  const auto reach = [&](int start, int Move::*coordinate) {
    return reach_of(operand, free_size, summed_size, start, coordinate);
  };
  const Reach ys = reach(operand.top, &Move::y);
  const Reach xs = reach(operand.left, &Move::x);
  const int top_margin = std::max(0, -ys.low);
  const int left_margin = std::max(0, -xs.low);
  const int height = top_margin + std::max(operand.height, ys.high + 1);
  const int width = left_margin + std::max(operand.width, xs.high + 1);
  int channels = operand.channels;

  if (height != operand.height || width != operand.width || slack > 0) {
    channels = reach(0, &Move::channel).high + 1;  // fewer, for one group of a convolution
    const int64_t images = reach(0, &Move::image).high + 1;
    const int64_t image_floats = int64_t{channels} * height * width;
    float* copy = room_in(bordered, images * image_floats + slack);
    thread_pool.share_range(images, ceil_div(kPieceFloats, image_floats), [&](int64_t begin, int64_t end) {
      float* written = copy + begin * image_floats;
      for (int64_t image = begin; image < end; ++image) {
        for (int64_t y = 0; y < operand.height; ++y) {
          float* row = copy + image * image_floats + ((y + top_margin) * width + left_margin) * channels;
          std::fill(written, row, 0.0F);
          written = copy_row(operand, data + (image * operand.height + y) * operand.width * operand.channels,
                             channels, row);
        }
      }
      std::fill(written, copy + end * image_floats, 0.0F);
    });
    data = copy;
  }
  return {data + ((operand.top + top_margin) * width + operand.left + left_margin) * int64_t{channels},
          walk_of(operand.free, free_size, height, width, channels),
          walk_of(operand.summed, summed_size, height, width, channels)};
}

}  // namespace covey::cpu
