// Recurrent layers, in fp32. A block walks one example through all its positions, so a walk is one launch.
#pragma once

#include "engine/cuda/kernels/pack.cuh"
#include "engine/kernels/cells.h"

namespace covey::cuda {

COVEY_KERNEL(scan, Arguments<Scan>, kThreads, 2) {
  const Cursor cursor = cursor_of(args.frame, hw::block_y());
  Scan op = args.op;
  visit_refs(op, [&](Ref& ref) { ref.base = cursor.at(ref); });
  const Recurrence& walk = op.walk;
  const int gates = walk.gate_width();
  for (int row = hw::block_x(); row < cursor.slot->rows; row += hw::blocks_x()) {
    for (int turn = 0; turn < walk.positions; ++turn) {
      float* sums = op.kept.base + walk.place(row, turn) * walk.kept_width();
      const CellStep step(op, row, turn, sums);
      for (int column = hw::thread(); column < gates; column += kThreads) {
        float sum = 0;
        for (int unit = 0; unit < walk.hidden; ++unit)
          sum += step.before[unit] * walk.weights.base[unit * gates + column];
        sums[column] = sum;
      }
      hw::barrier();
      for (int unit = hw::thread(); unit < walk.hidden; unit += kThreads) step.compute(walk.cell, unit);
      hw::barrier();
    }
  }
}

COVEY_KERNEL(scan_gradient, Arguments<ScanGradient>, kThreads, 2) {
  const Cursor cursor = cursor_of(args.frame, hw::block_y());
  ScanGradient op = args.op;
  visit_refs(op, [&](Ref& ref) { ref.base = cursor.at(ref); });
  const Recurrence& walk = op.walk;
  const int gates = walk.gate_width();
  const int lane = hw::thread() % kWarp;
  for (int row = hw::block_x(); row < cursor.slot->rows; row += hw::blocks_x()) {
    float* carried = op.of_initial.base + row * walk.state_width();
    for (int column = hw::thread(); column < walk.state_width(); column += kThreads) carried[column] = 0;
    for (int turn = walk.positions - 1; turn >= 0; --turn) {
      const CellGradient step(op, row, turn);
      hw::barrier();
      for (int unit = hw::thread(); unit < walk.hidden; unit += kThreads) step.compute(walk.cell, unit);
      hw::barrier();
      // A warp reads each row of the weights, which lies in one run.
      for (int unit = hw::thread() / kWarp; unit < walk.hidden; unit += kThreads / kWarp) {
        float sum = 0;
        for (int column = lane; column < gates; column += kWarp)
          sum += step.of_recurrent[column] * walk.weights.base[unit * gates + column];
        for (int bits = kWarp / 2; bits > 0; bits /= 2) sum += hw::shuffle_xor(sum, bits);
        if (lane == 0) carried[unit] += sum;
      }
    }
  }
}

}  // namespace covey::cuda
