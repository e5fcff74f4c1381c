// Instructions that slide a window over images, each channel on its own.
#pragma once

#include "base/divisor.h"
#include "model/instructions/grid.h"

namespace covey {

// A window's travel along one axis.
struct Slide {
  int inputs = 1;
  int outputs = 1;
  int kernel = 1;
  int pad = 0;  // before the first input
  int dilation = 1;
  Divisor stride = {};
};

struct Windows {
  Extent images;
  int channels = 0;
  Slide down;
  Slide across;

  int taps() const { return down.kernel * across.kernel; }
  Grid over_inputs() const { return {images, down.inputs, across.inputs, channels}; }
  Grid over_outputs() const { return {images, down.outputs, across.outputs, channels, taps()}; }
};

struct MaxPool : ByElement {
  static constexpr const char* kName = "max_pool";

  Windows windows;
  Ref in;
  Ref out;
  Ref choice;  // which tap of its window each maximum was; None when not training

  Grid grid() const { return windows.over_outputs(); }
  COVEY_READS(in)
  COVEY_WRITES(out, choice)
};

struct MaxPoolGradient : ByElement {
  static constexpr const char* kName = "max_pool_gradient";

  Windows windows;
  Ref in;  // the gradient of the pooled values
  Ref choice;
  Ref gate;  // optional, shaped as `in`, which counts only where this is positive
  Ref out;

  Grid grid() const { return windows.over_inputs(); }
  COVEY_READS(in, choice, gate)
  COVEY_WRITES(out)
};

struct Averaging {
  bool adaptive = false;  // windows share the input evenly, whatever the slides' kernels and strides
  bool counts_padding = true;
  int divisor = 0;  // if not 0, it stands in for the count
};

struct AveragePool : ByElement {
  static constexpr const char* kName = "average_pool";

  Windows windows;
  Averaging averaging;
  bool backward = false;  // then `in` is the gradient of the pooled values
  Ref in;
  Ref out;

  Grid grid() const { return backward ? windows.over_inputs() : windows.over_outputs(); }
  COVEY_READS(in)
  COVEY_WRITES(out)
};

// A convolution with one filter for each channel, kept as [tap][channel].
struct Depthwise : ByElement {
  static constexpr const char* kName = "depthwise";

  Windows windows;
  bool backward = false;  // then `in` is the gradient of the output
  Ref in;
  Ref filters;
  Ref bias;  // optional
  Ref out;

  Grid grid() const { return backward ? windows.over_inputs() : windows.over_outputs(); }
  COVEY_READS(in, filters, bias)
  COVEY_WRITES(out)
};

// Each image's share of the filters' gradient: out[image][tap][channel].
struct DepthwiseShares : ByColumn {
  static constexpr const char* kName = "depthwise_shares";

  Windows windows;
  Ref in;
  Ref gradient;
  Ref out;

  Grid grid() const {
    return {windows.images, windows.down.kernel, windows.across.kernel, windows.channels,
            windows.down.outputs * windows.across.outputs};
  }
  COVEY_READS(in, gradient)
  COVEY_WRITES(out)
};

// Adds the patches in[image][y][x][tap][channel] back into the images that they were cut from.
struct Fold : ByElement {
  static constexpr const char* kName = "fold";

  Windows windows;
  Ref in;
  Ref out;
  int out_channels = 0;  // a multiple of the windows'

  Grid grid() const { return windows.over_inputs(); }
  COVEY_READS(in)
  COVEY_WRITES(out)
};

}  // namespace covey
