#pragma once

#include "engine/kernels/grid_point.h"

namespace covey {

// Positions [first, end) along one axis.
struct Span {
  int first;
  int end;
};

COVEY_PORTABLE int input_of(const Slide& slide, int output, int tap) {
  return output * slide.stride.value - slide.pad + tap * slide.dilation;
}

COVEY_PORTABLE bool is_inside(const Slide& slide, int input) {
  return static_cast<unsigned>(input) < static_cast<unsigned>(slide.inputs);
}

// The outputs whose windows stretch over an input.
COVEY_PORTABLE Span outputs_over(const Slide& slide, int input) {
  const int beyond_first = input + slide.pad - (slide.kernel - 1) * slide.dilation;
  return {slide.stride.quotient(larger(beyond_first, 0) + slide.stride.value - 1),
          smaller(slide.stride.quotient(input + slide.pad) + 1, slide.outputs)};
}

// Which tap of such an output reads the input; -1 if it falls between two.
COVEY_PORTABLE int tap_at(const Slide& slide, int output, int input) {
  const int distance = input - input_of(slide, output, 0);
  if (slide.dilation == 1) return distance;
  return distance % slide.dilation == 0 ? distance / slide.dilation : -1;
}

COVEY_PORTABLE int input_pixel(const Windows& windows, int image, int y, int x) {
  return (image * windows.down.inputs + y) * windows.across.inputs + x;
}

COVEY_PORTABLE int output_pixel(const Windows& windows, int image, int y, int x) {
  return (image * windows.down.outputs + y) * windows.across.outputs + x;
}

// Calls body(input pixel, tap) for each tap of an output's window that is on the image.
template <class Body>
COVEY_PORTABLE void for_each_input(const Windows& windows, const GridPoint& at, Body body) {
  for (int row = 0; row < windows.down.kernel; ++row) {
    const int y = input_of(windows.down, at.y, row);
    if (!is_inside(windows.down, y)) continue;
    for (int column = 0; column < windows.across.kernel; ++column) {
      const int x = input_of(windows.across, at.x, column);
      if (!is_inside(windows.across, x)) continue;
      body(input_pixel(windows, at.image, y, x), row * windows.across.kernel + column);
    }
  }
}

// Calls body(output pixel, tap) for each tap that reads an input. A gradient is gathered this way, never
// scattered, so that its sum has a fixed order.
template <class Body>
COVEY_PORTABLE void for_each_output(const Windows& windows, const GridPoint& at, Body body) {
  const Span ys = outputs_over(windows.down, at.y);
  const Span xs = outputs_over(windows.across, at.x);
  for (int y = ys.first; y < ys.end; ++y) {
    const int row = tap_at(windows.down, y, at.y);
    for (int x = xs.first; x < xs.end; ++x) {
      const int column = tap_at(windows.across, x, at.x);
      if (row < 0 || column < 0) continue;
      body(output_pixel(windows, at.image, y, x), row * windows.across.kernel + column);
    }
  }
}

template <class V, class Subgroup>
COVEY_PORTABLE void compute(const MaxPool& op, const GridPoint& at, Subgroup /*subgroup*/) {
  const int channels = op.windows.channels;
  V best = V{} - HUGE_VALF;
  V choice{};
  for_each_input(op.windows, at, [&](int pixel, int tap) {
    keep_larger(read<V>(op.in, pixel * channels + at.channel), static_cast<float>(tap), best, choice);
  });
  const int own = output_pixel(op.windows, at.image, at.y, at.x) * channels + at.channel;
  write(op.out.base + own, best);
  if (op.choice.base != nullptr) write(op.choice.base + own, choice);
}

template <class V, class Subgroup>
COVEY_PORTABLE void compute(const MaxPoolGradient& op, const GridPoint& at, Subgroup /*subgroup*/) {
  const int channels = op.windows.channels;
  V sum{};
  for_each_output(op.windows, at, [&](int pixel, int tap) {
    const int pooled = pixel * channels + at.channel;
    V gradient = read<V>(op.in, pooled);
    if (op.gate.base != nullptr) gradient = gated(gradient, read<V>(op.gate, pooled));
    sum = sum + where_chosen(gradient, read<V>(op.choice, pooled), static_cast<float>(tap));
  });
  write(op.out.base + (input_pixel(op.windows, at.image, at.y, at.x) * channels + at.channel), sum);
}

// The `index`th of `parts` near-equal parts of `whole`, which overlap where they do not divide it.
COVEY_PORTABLE Span even_part(int index, int parts, int whole) {
  return {index * whole / parts, ceil_div((index + 1) * whole, parts)};
}

// The inputs that an average covers along one axis, and how many it counts.
struct Coverage1d {
  Span inputs;
  int count;
};

COVEY_PORTABLE Coverage1d covered_by(const Slide& slide, const Averaging& averaging, int output) {
  if (averaging.adaptive) {
    const Span part = even_part(output, slide.outputs, slide.inputs);
    return {part, part.end - part.first};
  }
  const int first = input_of(slide, output, 0);
  const int end = smaller(first + slide.kernel, slide.inputs + slide.pad);
  const Span inside{larger(first, 0), smaller(end, slide.inputs)};
  return {inside, averaging.counts_padding ? end - first : inside.end - inside.first};
}

COVEY_PORTABLE float share_of(const Averaging& averaging, int count) {
  return 1 / static_cast<float>(averaging.divisor != 0 ? averaging.divisor : count);
}

template <class V>
COVEY_PORTABLE void average_backward(const AveragePool& op, const GridPoint& at) {
  const Slide& down = op.windows.down;
  const Slide& across = op.windows.across;
  const bool adaptive = op.averaging.adaptive;
  const Span ys = adaptive ? even_part(at.y, down.inputs, down.outputs) : outputs_over(down, at.y);
  const Span xs = adaptive ? even_part(at.x, across.inputs, across.outputs) : outputs_over(across, at.x);
  V sum{};
  for (int y = ys.first; y < ys.end; ++y) {
    const int rows = covered_by(down, op.averaging, y).count;
    for (int x = xs.first; x < xs.end; ++x) {
      sum =
          sum + read<V>(op.in, output_pixel(op.windows, at.image, y, x) * op.windows.channels + at.channel) *
                    share_of(op.averaging, rows * covered_by(across, op.averaging, x).count);
    }
  }
  write(op.out.base + (input_pixel(op.windows, at.image, at.y, at.x) * op.windows.channels + at.channel),
        sum);
}

template <class V, class Subgroup>
COVEY_PORTABLE void compute(const AveragePool& op, const GridPoint& at, Subgroup /*subgroup*/) {
  if (op.backward) return average_backward<V>(op, at);
  const Coverage1d ys = covered_by(op.windows.down, op.averaging, at.y);
  const Coverage1d xs = covered_by(op.windows.across, op.averaging, at.x);
  V sum{};
  for (int y = ys.inputs.first; y < ys.inputs.end; ++y) {
    for (int x = xs.inputs.first; x < xs.inputs.end; ++x) {
      sum = sum + read<V>(op.in, input_pixel(op.windows, at.image, y, x) * op.windows.channels + at.channel);
    }
  }
  write(op.out.base + (output_pixel(op.windows, at.image, at.y, at.x) * op.windows.channels + at.channel),
        sum * share_of(op.averaging, ys.count * xs.count));
}

template <class V, class Subgroup>
COVEY_PORTABLE void compute(const Depthwise& op, const GridPoint& at, Subgroup /*subgroup*/) {
  const int channels = op.windows.channels;
  V sum = read_or<V>(op.bias, at.channel, 0);
  const auto add = [&](int pixel, int tap) {
    sum = sum +
          read<V>(op.in, pixel * channels + at.channel) * read<V>(op.filters, tap * channels + at.channel);
  };
  if (op.backward) {
    for_each_output(op.windows, at, add);
  } else {
    for_each_input(op.windows, at, add);
  }
  const int own = op.backward ? input_pixel(op.windows, at.image, at.y, at.x)
                              : output_pixel(op.windows, at.image, at.y, at.x);
  write(op.out.base + (own * channels + at.channel), sum);
}

template <class V, class Subgroup>
COVEY_PORTABLE void compute(const DepthwiseShares& op, const GridPoint& at, Subgroup subgroup) {
  const Windows& windows = op.windows;
  V sum{};
  // Members share the longer axis; a signal has only one.
  const bool by_rows = windows.down.outputs >= windows.across.outputs;
  for (int y = by_rows ? subgroup.member : 0; y < windows.down.outputs; y += by_rows ? subgroup.size : 1) {
    const int input_y = input_of(windows.down, y, at.y);
    if (!is_inside(windows.down, input_y)) continue;
    for (int x = by_rows ? 0 : subgroup.member; x < windows.across.outputs;
         x += by_rows ? 1 : subgroup.size) {
      const int input_x = input_of(windows.across, x, at.x);
      if (!is_inside(windows.across, input_x)) continue;
      sum = sum +
            read<V>(op.in, input_pixel(windows, at.image, input_y, input_x) * windows.channels + at.channel) *
                read<V>(op.gradient, output_pixel(windows, at.image, y, x) * windows.channels + at.channel);
    }
  }
  sum = subgroup.sum(sum);
  const int tap = (at.image * windows.down.kernel + at.y) * windows.across.kernel + at.x;
  if (subgroup.leads()) write(op.out.base + (tap * windows.channels + at.channel), sum);
}

template <class V, class Subgroup>
COVEY_PORTABLE void compute(const Fold& op, const GridPoint& at, Subgroup /*subgroup*/) {
  const int taps = op.windows.down.kernel * op.windows.across.kernel;
  V sum{};
  for_each_output(op.windows, at, [&](int pixel, int tap) {
    sum = sum + read<V>(op.in, (pixel * taps + tap) * op.windows.channels + at.channel);
  });
  write(op.out.base + (input_pixel(op.windows, at.image, at.y, at.x) * op.out_channels + at.channel), sum);
}

}  // namespace covey
