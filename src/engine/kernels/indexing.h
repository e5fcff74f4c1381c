#pragma once

#include "engine/kernels/grid_point.h"

namespace covey {

// Where a point's line starts, in an array with this many positions.
COVEY_PORTABLE int line_start(const Lines& lines, int positions, const GridPoint& at) {
  return (at.image * lines.outer + at.y) * positions * lines.inner + at.channel;
}

template <class V, class Subgroup>
COVEY_PORTABLE void compute(const Resample& op, const GridPoint& at, Subgroup /*subgroup*/) {
  const Lines& lines = op.lines;
  const float* table = op.table.base;
  const int first = line_start(lines, lines.inputs, at);
  V sum{};
  for (int term = static_cast<int>(table[at.x]); term < static_cast<int>(table[at.x + 1]); term += 2) {
    sum = sum + read<V>(op.in, first + static_cast<int>(table[term]) * lines.inner) * table[term + 1];
  }
  write(op.out.base + (line_start(lines, lines.outputs, at) + at.x * lines.inner), sum);
}

// The position that an index names, or -1.
COVEY_PORTABLE int position_of(float index, int positions) {
  return index >= 0 && index < static_cast<float>(positions) ? static_cast<int>(index) : -1;
}

template <class V, class Subgroup>
COVEY_PORTABLE void compute(const Take& op, const GridPoint& at, Subgroup /*subgroup*/) {
  const Lines& lines = op.lines;
  const int inputs = line_start(lines, lines.inputs, at);
  const int outputs = line_start(lines, lines.outputs, at);
  if (!op.backward) {
    const int own = outputs + at.x * lines.inner;
    const int position = position_of(op.indices.base[own], lines.inputs);
    if (position < 0) at.slot->stray_index = true;
    op.out.base[own] = op.in.base[inputs + larger(position, 0) * lines.inner];
    return;
  }
  for (int position = 0; position < lines.inputs; ++position)
    op.out.base[inputs + position * lines.inner] = 0;
  for (int own = outputs; own < outputs + lines.outputs * lines.inner; own += lines.inner) {
    op.out.base[inputs + larger(position_of(op.indices.base[own], lines.inputs), 0) * lines.inner] +=
        op.in.base[own];
  }
}

}  // namespace covey
