// The stages of BatchNorm, GroupNorm and LayerNorm, on values [image][pixel][channel]. Sums over the pixels
// are taken for each cell, an image's channel. Cells are then pooled, and that is all that differs.
#pragma once

#include "model/instructions/grid.h"

namespace covey {

struct NormShape {
  Extent images;
  int pixels = 0;
  int channels = 0;
  int group = 0;  // channels pooled within an image; 0 pools each channel over the batch

  int values() const { return pixels * channels; }  // of one image

  Grid over_values() const { return {images, 1, pixels, channels}; }
  Grid over_cells() const { return {images, 1, 1, channels, pixels}; }
  Grid over_pools() const {
    constexpr int kUsualBatch = 32;
    return group == 0 ? Grid{kEachStep, 1, channels, 1, kUsualBatch}
                      : Grid{images, 1, channels / group, 1, group};
  }
};

struct CellMoments : ByColumn {
  static constexpr const char* kName = "cell_moments";

  NormShape shape;
  Ref in;
  Ref means;
  Ref variances;

  Grid grid() const { return shape.over_cells(); }
  COVEY_READS(in)
  COVEY_WRITES(means, variances)
};

// Gives each cell its pool's centre, and the reciprocal of its deviation.
struct PoolMoments : ByLine {
  static constexpr const char* kName = "pool_moments";

  NormShape shape;
  float epsilon = 0;
  float least_deviation = 0;
  float momentum = 0;
  Ref means;         // if None, the running statistics are used, and not changed
  Ref variances;     // None for cells of one pixel
  Ref running_mean;  // optional
  Ref running_variance;
  Ref centres;
  Ref scales;
  bool keeps_biased_variance = false;

  Grid grid() const { return shape.over_pools(); }
  COVEY_READS(means, variances)
  COVEY_WRITES(running_mean, running_variance, centres, scales)
};

// What every later stage needs to standardise a value.
struct Standardised {
  Ref values;
  Ref centres;
  Ref scales;
};

struct Normalize : ByElement {
  static constexpr const char* kName = "normalize";

  NormShape shape;
  Standardised in;
  Ref weight;  // optional, as is the bias
  Ref bias;
  Ref out;
  bool relu = false;

  Grid grid() const { return shape.over_values(); }
  COVEY_READS(in.values, in.centres, in.scales, weight, bias)
  COVEY_WRITES(out)
};

// Each cell's share of the gradients of the bias and of the weight.
struct CellGradients : ByColumn {
  static constexpr const char* kName = "cell_gradients";

  NormShape shape;
  Standardised in;
  Ref gradient;
  Ref bias_shares;
  Ref weight_shares;

  Grid grid() const { return shape.over_cells(); }
  COVEY_READS(in.values, in.centres, in.scales, gradient)
  COVEY_WRITES(bias_shares, weight_shares)
};

// Gives each cell the parts of its gradient that flow through its pool's mean and deviation.
struct PoolGradients : ByLine {
  static constexpr const char* kName = "pool_gradients";

  NormShape shape;
  Ref weight;  // optional
  Ref bias_shares;
  Ref weight_shares;
  Ref shifts;
  Ref slopes;

  Grid grid() const { return shape.over_pools(); }
  COVEY_READS(weight, bias_shares, weight_shares)
  COVEY_WRITES(shifts, slopes)
};

struct NormalizeGradient : ByElement {
  static constexpr const char* kName = "normalize_gradient";

  NormShape shape;
  Standardised in;
  Ref gradient;
  Ref weight;  // optional
  Ref shifts;  // None, as are the slopes, under running statistics
  Ref slopes;
  Ref out;

  Grid grid() const { return shape.over_values(); }
  COVEY_READS(in.values, in.centres, in.scales, gradient, weight, shifts, slopes)
  COVEY_WRITES(out)
};

}  // namespace covey
