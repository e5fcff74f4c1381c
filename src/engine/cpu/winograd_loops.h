// The transforms of Winograd's convolution on the points 0, 1, -1, 2, -2 and infinity, which make 4 outputs
// of 3 taps or 2 outputs of 5 from 6 inputs. Part of simd_loops.cpp, and so compiled for each instruction
// set.
#pragma once

#include "engine/cpu/simd.h"
#include "engine/sites/site.h"

namespace covey::cpu {
namespace {

template <class V>
COVEY_PORTABLE void spread_line(const V (&in)[kSpan], V (&out)[kSpan]) {
  const V even_by_one = in[4] - 4 * in[2];
  const V odd_by_one = in[3] - 4 * in[1];
  const V even_by_two = in[4] - in[2];
  const V odd_by_two = in[3] - in[1];
  out[0] = 4 * (in[0] - in[2]) + even_by_two;
  out[1] = even_by_one + odd_by_one;
  out[2] = even_by_one - odd_by_one;
  out[3] = even_by_two + 2 * odd_by_two;
  out[4] = even_by_two - 2 * odd_by_two;
  out[5] = in[5] - in[3] - 4 * odd_by_two;
}

// A filter as a polynomial, at each point, over the product of that point's distances from the others.
template <class V, int kTaps>
COVEY_PORTABLE void weigh_line(const V (&in)[kTaps], V (&out)[kSpan]) {
  V parts[2][2] = {};  // at 1 and at 2, the even and the odd terms
#pragma GCC unroll 5
  for (int tap = 0; tap < kTaps; ++tap) {
    parts[0][tap % 2] += in[tap];
    parts[1][tap % 2] += in[tap] * static_cast<float>(1 << tap);
  }
  out[0] = in[0] * 0.25F;
  out[1] = (parts[0][0] + parts[0][1]) * (-1.0F / 6);
  out[2] = (parts[0][0] - parts[0][1]) * (-1.0F / 6);
  out[3] = (parts[1][0] + parts[1][1]) * (1.0F / 24);
  out[4] = (parts[1][0] - parts[1][1]) * (1.0F / 24);
  out[5] = in[kTaps - 1];
}

template <class V, int kOutputs>
COVEY_PORTABLE void gather_line(const V (&in)[kSpan], V (&out)[kOutputs]) {
  const V by_one[2] = {in[1] + in[2], in[1] - in[2]};
  const V by_two[2] = {in[3] + in[4], in[3] - in[4]};
#pragma GCC unroll 4
  for (int i = 0; i < kOutputs; ++i) out[i] = by_one[i % 2] + by_two[i % 2] * static_cast<float>(1 << i);
  out[0] += in[0];
  out[kOutputs - 1] += in[5];
}

// Applies `line` down and then across a square of vectors.
template <class V, int kInputs, int kOutputs, void (*kLine)(const V (&)[kInputs], V (&)[kOutputs])>
[[gnu::flatten]] void transform_square(const float* const* sources, float* const* targets, int channels) {
  for (int channel = 0; channel < channels; channel += kLanesOf<V>) {
    V halfway[kOutputs][kInputs];
    V in[kInputs];
    V out[kOutputs];
#pragma GCC unroll 6
    for (int x = 0; x < kInputs; ++x) {
#pragma GCC unroll 6
      for (int y = 0; y < kInputs; ++y) in[y] = read<V>(sources[y * kInputs + x] + channel);
      kLine(in, out);
#pragma GCC unroll 6
      for (int y = 0; y < kOutputs; ++y) halfway[y][x] = out[y];
    }
#pragma GCC unroll 6
    for (int y = 0; y < kOutputs; ++y) {
      kLine(halfway[y], out);
#pragma GCC unroll 6
      for (int x = 0; x < kOutputs; ++x) write(targets[y * kOutputs + x] + channel, out[x]);
    }
  }
}

template <class V, int kTaps>
constexpr Winograd winograd_for() {
  constexpr int kOutputs = kSpan + 1 - kTaps;
  return {transform_square<V, kSpan, kSpan, spread_line<V>>,
          transform_square<V, kTaps, kSpan, weigh_line<V, kTaps>>,
          transform_square<V, kSpan, kOutputs, gather_line<V, kOutputs>>};
}

}  // namespace
}  // namespace covey::cpu
