#pragma once

#include <cmath>

#include "engine/cuda/kernels/pack.cuh"

namespace covey::cuda {

struct RowScore {
  float loss;
  bool correct;
};

// One warp scores one example, and writes its gradient if `gradient` is not null.
COVEY_DEVICE RowScore score_row(const float* logits, int classes, int label, int rows, float* gradient) {
  const int lane = hw::thread() % kWarp;
  float best = logits[0];
  int choice = 0;
  for (int c = lane; c < classes; c += kWarp) {
    if (logits[c] > best) {
      best = logits[c];
      choice = c;
    }
  }
  for (int bits = kWarp / 2; bits > 0; bits /= 2) {
    const float other = hw::shuffle_xor(best, bits);
    const int other_choice = hw::shuffle_xor(choice, bits);
    if (other > best || (other == best && other_choice < choice)) {
      best = other;
      choice = other_choice;
    }
  }
  float total = 0;
  for (int c = lane; c < classes; c += kWarp) total += expf(logits[c] - best);
  for (int bits = kWarp / 2; bits > 0; bits /= 2) total += hw::shuffle_xor(total, bits);
  for (int c = lane; c < classes && gradient != nullptr; c += kWarp) {
    gradient[c] = (expf(logits[c] - best) / total - (c == label ? 1.0F : 0.0F)) / static_cast<float>(rows);
  }
  return {logf(total) + (best - logits[label]), choice == label};
}

// One block for each client, so that its totals are added in a fixed order.
COVEY_KERNEL(cross_entropy, Arguments<CrossEntropy>, kThreads, 2) {
  constexpr int kWarps = kThreads / kWarp;
  const CrossEntropy& op = args.op;
  const Cursor cursor = cursor_of(args.frame, hw::block_y());
  const int rows = cursor.slot->rows;
  if (rows == 0) return;

  const int warp = hw::thread() / kWarp;
  float loss = 0;
  int correct = 0;
  for (int row = warp; row < rows; row += kWarps) {
    const int start = row * op.classes;
    const RowScore score = score_row(cursor.at(op.logits) + start, op.classes,
                                     args.frame.labels[cursor.example(row, args.frame)], rows,
                                     op.gradient.base != nullptr ? cursor.at(op.gradient) + start : nullptr);
    loss += score.loss;
    correct += score.correct ? 1 : 0;
  }
  auto* losses = static_cast<float*>(hw::shared_memory());
  auto* hits = reinterpret_cast<int*>(losses + kWarps);
  if (hw::thread() % kWarp == 0) {
    losses[warp] = loss;
    hits[warp] = correct;
  }
  hw::barrier();
  if (hw::thread() != 0) return;
  Slot& slot = args.frame.slots[cursor.index];
  for (int other = 0; other < kWarps; ++other) {
    slot.loss_sum += losses[other];
    slot.correct += hits[other];
  }
}

}  // namespace covey::cuda
