// The transforms of Winograd's convolution, which make 4 outputs of 3 taps from 6 inputs, on the points 0, 1,
// -1, 2, -2 and infinity; or of 5 taps from 8, with 1/2 and -1/2 too. Part of simd_loops.cpp, and so compiled
// for each instruction set.
#pragma once

#include "engine/cpu/simd.h"
#include "engine/kernels/grid_point.h"

namespace covey::cpu {
namespace {

template <class V>
COVEY_PORTABLE void spread_line(const V (&in)[6], V (&out)[6]) {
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

template <class V>
COVEY_PORTABLE void spread_line(const V (&in)[8], V (&out)[8]) {
  const V even[3] = {in[2] + in[6] - 4.25F * in[4], in[6] + 0.25F * in[2] - 1.25F * in[4],
                     in[6] + 4 * in[2] - 5 * in[4]};
  const V odd[3] = {in[1] + in[5] - 4.25F * in[3], 0.5F * in[1] - 2.5F * in[3] + 2 * in[5],
                    2 * in[1] - 2.5F * in[3] + 0.5F * in[5]};
  out[0] = in[0] - in[6] + 5.25F * (in[4] - in[2]);
#pragma GCC unroll 3
  for (int pair = 0; pair < 3; ++pair) {
    out[1 + 2 * pair] = even[pair] + odd[pair];
    out[2 + 2 * pair] = even[pair] - odd[pair];
  }
  out[7] = in[7] - in[1] + 5.25F * (in[3] - in[5]);
}

// Of the positive point of a pair: 1, 2 or 1/2.
COVEY_PORTABLE constexpr float power_of_point(int pair, int exponent) {
  const auto power = static_cast<float>(1 << exponent);
  return pair == 0 ? 1 : pair == 1 ? power : 1 / power;
}

// For 3 taps and for 5: one over the product of a point's distances from the others.
inline constexpr float kPointScales[2][3] = {{-1.0F / 6, 1.0F / 24}, {-2.0F / 9, 1.0F / 90, 32.0F / 45}};

// A filter as a polynomial, at each point, times that.
template <class V, int kTaps>
COVEY_PORTABLE void weigh_line(const V (&in)[kTaps], V (&out)[span_of(kTaps)]) {
  constexpr int kPairs = span_of(kTaps) / 2 - 1;
  out[0] = in[0] * (kTaps == 3 ? 0.25F : 1);
#pragma GCC unroll 3
  for (int pair = 0; pair < kPairs; ++pair) {
    V parts[2] = {};  // the even and the odd terms
#pragma GCC unroll 5
    for (int tap = 0; tap < kTaps; ++tap) parts[tap % 2] += in[tap] * power_of_point(pair, tap);
    out[1 + 2 * pair] = (parts[0] + parts[1]) * kPointScales[kTaps / 5][pair];
    out[2 + 2 * pair] = (parts[0] - parts[1]) * kPointScales[kTaps / 5][pair];
  }
  out[span_of(kTaps) - 1] = in[kTaps - 1];
}

template <class V, int kSpan>
COVEY_PORTABLE void gather_line(const V (&in)[kSpan], V (&out)[kSquareSide]) {
#pragma GCC unroll 3
  for (int pair = 0; pair < kSpan / 2 - 1; ++pair) {
    const V both[2] = {in[1 + 2 * pair] + in[2 + 2 * pair], in[1 + 2 * pair] - in[2 + 2 * pair]};
#pragma GCC unroll 4
    for (int i = 0; i < kSquareSide; ++i)
      out[i] = pair == 0 ? both[i % 2] : out[i] + both[i % 2] * power_of_point(pair, i);
  }
  out[0] += in[0];
  out[kSquareSide - 1] += in[kSpan - 1];
}

// The transpose of `gather_line`.
template <class V, int kSpan>
COVEY_PORTABLE void scatter_line(const V (&in)[kSquareSide], V (&out)[kSpan]) {
  out[0] = in[0];
#pragma GCC unroll 3
  for (int pair = 0; pair < kSpan / 2 - 1; ++pair) {
    const V even = in[0] + in[2] * power_of_point(pair, 2);
    const V odd = in[1] * power_of_point(pair, 1) + in[3] * power_of_point(pair, 3);
    out[1 + 2 * pair] = even + odd;
    out[2 + 2 * pair] = even - odd;
  }
  out[kSpan - 1] = in[kSquareSide - 1];
}

// The transpose of `weigh_line`.
template <class V, int kTaps>
COVEY_PORTABLE void unweigh_line(const V (&in)[span_of(kTaps)], V (&out)[kTaps]) {
  constexpr int kPairs = span_of(kTaps) / 2 - 1;
  for (V& tap : out) tap = V{};
#pragma GCC unroll 3
  for (int pair = 0; pair < kPairs; ++pair) {
    const V both[2] = {in[1 + 2 * pair] + in[2 + 2 * pair], in[1 + 2 * pair] - in[2 + 2 * pair]};
#pragma GCC unroll 5
    for (int tap = 0; tap < kTaps; ++tap)
      out[tap] += both[tap % 2] * (kPointScales[kTaps / 5][pair] * power_of_point(pair, tap));
  }
  out[0] += in[0] * (kTaps == 3 ? 0.25F : 1);
  out[kTaps - 1] += in[span_of(kTaps) - 1];
}

// Applies `line` down and then across a square of vectors.
template <class V, int kInputs, int kOutputs, void (*kLine)(const V (&)[kInputs], V (&)[kOutputs])>
[[gnu::flatten]] void transform_square(const float* const* sources, float* const* targets, int channels) {
  for (int channel = 0; channel < channels; channel += kLanesOf<V>) {
    V halfway[kOutputs][kInputs];
    V in[kInputs];
    V out[kOutputs];
#pragma GCC unroll 8
    for (int x = 0; x < kInputs; ++x) {
#pragma GCC unroll 8
      for (int y = 0; y < kInputs; ++y) in[y] = read<V>(sources[y * kInputs + x] + channel);
      kLine(in, out);
#pragma GCC unroll 8
      for (int y = 0; y < kOutputs; ++y) halfway[y][x] = out[y];
    }
#pragma GCC unroll 8
    for (int y = 0; y < kOutputs; ++y) {
      kLine(halfway[y], out);
#pragma GCC unroll 8
      for (int x = 0; x < kOutputs; ++x) write(targets[y * kOutputs + x] + channel, out[x]);
    }
  }
}

template <class V, int kInputs, int kOutputs, void (*kLine)(const V (&)[kInputs], V (&)[kOutputs])>
[[gnu::flatten]] void transform_line(const float* const* sources, float* const* targets, int channels) {
  for (int channel = 0; channel < channels; channel += kLanesOf<V>) {
    V in[kInputs];
    V out[kOutputs];
#pragma GCC unroll 8
    for (int x = 0; x < kInputs; ++x) in[x] = read<V>(sources[x] + channel);
    kLine(in, out);
#pragma GCC unroll 8
    for (int x = 0; x < kOutputs; ++x) write(targets[x] + channel, out[x]);
  }
}

template <class V, int kTaps>
constexpr Winograds winograd_for() {
  constexpr int kSpan = span_of(kTaps);
  return {
      {transform_square<V, kSpan, kSpan, spread_line<V>>,
       transform_square<V, kTaps, kSpan, weigh_line<V, kTaps>>,
       transform_square<V, kSpan, kSquareSide, gather_line<V, kSpan>>},
      {transform_line<V, kSpan, kSpan, spread_line<V>>, transform_line<V, kTaps, kSpan, weigh_line<V, kTaps>>,
       transform_line<V, kSpan, kSquareSide, gather_line<V, kSpan>>},
      transform_line<V, kSquareSide, kSpan, scatter_line<V, kSpan>>,
      transform_line<V, kSpan, kTaps, unweigh_line<V, kTaps>>};
}

}  // namespace
}  // namespace covey::cpu
