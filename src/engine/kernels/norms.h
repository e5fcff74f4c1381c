#pragma once

#include "engine/kernels/grid_point.h"

namespace covey {

COVEY_PORTABLE int cell_of(const NormShape& shape, const GridPoint& at) {
  return at.image * shape.channels + at.channel;
}

COVEY_PORTABLE int value_of(const NormShape& shape, const GridPoint& at, int pixel) {
  return (at.image * shape.pixels + pixel) * shape.channels + at.channel;
}

// The cells that are standardised together.
struct CellPool {
  int first;
  int count;
  int stride;
  int first_channel;
  int channel_stride;

  COVEY_PORTABLE int cell(int member) const { return first + member * stride; }
};

COVEY_PORTABLE CellPool pool_of(const NormShape& shape, const GridPoint& at) {
  if (shape.group == 0) return {at.x, at.slot->rows * shape.images.size, shape.channels, at.x, 0};
  return {at.image * shape.channels + at.x * shape.group, shape.group, 1, at.x * shape.group, 1};
}

// Variances are taken about the mean, in a second pass: a difference of raw moments would cancel.
template <class V, class Subgroup>
COVEY_PORTABLE void compute(const CellMoments& op, const GridPoint& at, Subgroup subgroup) {
  const NormShape& shape = op.shape;
  V sum{};
  for (int pixel = subgroup.member; pixel < shape.pixels; pixel += subgroup.size) {
    sum = sum + read<V>(op.in, value_of(shape, at, pixel));
  }
  const V mean = subgroup.sum(sum) / static_cast<float>(shape.pixels);
  V squares{};
  for (int pixel = subgroup.member; pixel < shape.pixels; pixel += subgroup.size) {
    const V distance = read<V>(op.in, value_of(shape, at, pixel)) - mean;
    squares = squares + distance * distance;
  }
  squares = subgroup.sum(squares);
  if (!subgroup.leads()) return;
  write(op.means.base + cell_of(shape, at), mean);
  write(op.variances.base + cell_of(shape, at), squares / static_cast<float>(shape.pixels));
}

struct Moments {
  float mean;
  float variance;
};

template <class Subgroup>
COVEY_PORTABLE Moments measure(const PoolMoments& op, const CellPool& pool, Subgroup subgroup) {
  const auto count = static_cast<float>(pool.count);
  float sum = 0;
  for (int i = subgroup.member; i < pool.count; i += subgroup.size) sum += op.means.base[pool.cell(i)];
  const float mean = subgroup.sum(sum) / count;
  float squares = 0;
  for (int i = subgroup.member; i < pool.count; i += subgroup.size) {
    const float distance = op.means.base[pool.cell(i)] - mean;
    squares += distance * distance + read_or<float>(op.variances, pool.cell(i), 0);
  }
  return {mean, subgroup.sum(squares) / count};
}

template <class V, class Subgroup>
COVEY_PORTABLE void compute(const PoolMoments& op, const GridPoint& at, Subgroup subgroup) {
  const CellPool pool = pool_of(op.shape, at);
  const bool measures = op.means.base != nullptr;
  const Moments moments = measures ? measure(op, pool, subgroup)
                                   : Moments{op.running_mean.base[at.x], op.running_variance.base[at.x]};
  const float scale = 1 / larger(sqrtf(moments.variance + op.epsilon), op.least_deviation);
  for (int i = subgroup.member; i < pool.count; i += subgroup.size) {
    op.centres.base[pool.cell(i)] = moments.mean;
    op.scales.base[pool.cell(i)] = scale;
  }
  if (!measures || op.running_mean.base == nullptr || !subgroup.leads()) return;
  const auto values = static_cast<float>(pool.count * op.shape.pixels);
  const float variance =
      op.keeps_biased_variance ? moments.variance : moments.variance * values / (values - 1);
  op.running_mean.base[at.x] += op.momentum * (moments.mean - op.running_mean.base[at.x]);
  op.running_variance.base[at.x] += op.momentum * (variance - op.running_variance.base[at.x]);
}

template <class V>
COVEY_PORTABLE V standardised(const Standardised& in, int value, int cell) {
  return (read<V>(in.values, value) - read<V>(in.centres, cell)) * read<V>(in.scales, cell);
}

template <class V, class Subgroup>
COVEY_PORTABLE void compute(const Normalize& op, const GridPoint& at, Subgroup /*subgroup*/) {
  const int own = value_of(op.shape, at, at.x);
  const V value = standardised<V>(op.in, own, cell_of(op.shape, at)) * read_or<V>(op.weight, at.channel, 1) +
                  read_or<V>(op.bias, at.channel, 0);
  write(op.out.base + own, op.relu ? relu_of(value) : value);
}

template <class V, class Subgroup>
COVEY_PORTABLE void compute(const CellGradients& op, const GridPoint& at, Subgroup subgroup) {
  const int cell = cell_of(op.shape, at);
  V for_bias{};
  V for_weight{};
  for (int pixel = subgroup.member; pixel < op.shape.pixels; pixel += subgroup.size) {
    const int value = value_of(op.shape, at, pixel);
    const V gradient = read<V>(op.gradient, value);
    for_bias = for_bias + gradient;
    for_weight = for_weight + gradient * standardised<V>(op.in, value, cell);
  }
  for_bias = subgroup.sum(for_bias);
  for_weight = subgroup.sum(for_weight);
  if (!subgroup.leads()) return;
  write(op.bias_shares.base + cell, for_bias);
  write(op.weight_shares.base + cell, for_weight);
}

template <class V, class Subgroup>
COVEY_PORTABLE void compute(const PoolGradients& op, const GridPoint& at, Subgroup subgroup) {
  const CellPool pool = pool_of(op.shape, at);
  float shift = 0;
  float slope = 0;
  for (int i = subgroup.member; i < pool.count; i += subgroup.size) {
    const float weight = read_or<float>(op.weight, pool.first_channel + i * pool.channel_stride, 1);
    shift += weight * op.bias_shares.base[pool.cell(i)];
    slope += weight * op.weight_shares.base[pool.cell(i)];
  }
  const auto values = static_cast<float>(pool.count * op.shape.pixels);
  shift = subgroup.sum(shift) / values;
  slope = subgroup.sum(slope) / values;
  for (int i = subgroup.member; i < pool.count; i += subgroup.size) {
    op.shifts.base[pool.cell(i)] = shift;
    op.slopes.base[pool.cell(i)] = slope;
  }
}

template <class V, class Subgroup>
COVEY_PORTABLE void compute(const NormalizeGradient& op, const GridPoint& at, Subgroup /*subgroup*/) {
  const int own = value_of(op.shape, at, at.x);
  const int cell = cell_of(op.shape, at);
  V gradient = read<V>(op.gradient, own) * read_or<V>(op.weight, at.channel, 1);
  if (op.shifts.base != nullptr) {
    gradient =
        gradient - read<V>(op.shifts, cell) - standardised<V>(op.in, own, cell) * read<V>(op.slopes, cell);
  }
  write(op.out.base + own, gradient * read<V>(op.in.scales, cell));
}

}  // namespace covey
