// What kernels know beyond their instruction: each client's place in its training, and the data.
// Plain data and rules that both back ends compile, so that they cannot disagree.
#pragma once

#include <cstdint>

#include "base/philox.h"
#include "base/portable.h"
#include "model/instructions.h"

namespace covey {

struct LocalRule {
  float lr = 0;
  float momentum = 0;
  float weight_decay = 0;
  float pull = 0;  // towards the round's starting weights
};

struct AdamRule {
  float mean_rate = 0;  // 1 - beta1
  float variance_rate = 0;
  float epsilon = 0;
  bool decoupled = false;  // AdamW's weight decay

  // 1 - beta^t for the coming step, which corrects each moment's bias.
  float mean_mass = 0;
  float variance_mass = 0;
};

// One client of a wave. Slots are ordered by falling step count, so those still training are a prefix.
struct Slot {
  int run = 0;  // whose global model it trains from
  RandomKey dropout_key;
  LocalRule rule;
  AdamRule adam;
  float clip = 0;    // of a gradient's norm; 0 for none
  int examples = 0;  // in an epoch
  int steps = 0;
  int first = 0;  // its first row, in `Frame::order` and in the kept buffers
  int state = 0;  // the places of its two records, among those on the device
  int next_state = 0;

  // Kernels touch only the `rows` rows that a batch really has, so no padding can enter a result.
  int step = 0;
  int rows = 0;  // 0 once the client has finished
  int seen = 0;  // rows of earlier steps

  double loss_sum = 0;
  int64_t correct = 0;
  double weight_surplus = 0;  // this and the next are only for a loss in the graph
  int64_t judged = 0;
  float norm = 0;  // of the step's gradient and at the end of the update, where the plan measures them
  float example_share = 0;  // this and the next two are only for private steps
  int next_rows = 0;
  bool is_within_batch = false;
  bool stray_index = false;
  uint32_t peaks[FindPeak::kPeakCount] = {};  // bits of magnitudes, which order as the numbers do

  // For combining. The first two are its run's `StepWeights`, after its last step.
  float largest_age = 0;
  float decay = 0;
  float factor = 0;
  float statistic_factor = 0;  // counts only while `factor` is not 0
  bool faulty = false;
};

// The part of a trained wave that is being summed.
struct WaveShare {
  int slots = 0;
  int run = 0;        // whose updates are summed
  int first_row = 0;  // of that run's clients
  int rows = 0;
  int first_counted = 0;  // slots outside this range have a factor of 0
  int end_counted = 0;
  int sum = 0;  // among those of all runs
};

// Of the sound clients of such a part.
struct FactorTotals {
  double weight = 0;
  float decay = 0;  // the share of the starting weights in the sum of the factored layers' updates
};

// Every pointer is into the device's memory.
struct Frame {
  Slot* slots = nullptr;
  int batch = 0;
  WaveShare wave;
  FactorTotals* totals = nullptr;  // for each run

  const int32_t* order = nullptr;  // the example in each row
  const int32_t* marks = nullptr;  // of each row, for private steps
  const void* values = nullptr;
  const int32_t* labels = nullptr;
  const float* targets = nullptr;
  int target_stride = 0;
  int64_t example_bytes = 0;
  bool is_uint8 = false;
  const float* scale = nullptr;  // for each channel: input = value * scale + shift
  const float* shift = nullptr;

  // For factored layers: the weight of a gradient by its age in steps, and of the starting weights by step.
  const float* age_weights = nullptr;
  const float* base_weights = nullptr;
  int64_t table_floats = 0;  // from one run's tables to the next
};

COVEY_PORTABLE int rows_of_step(const Slot& slot, int batch) {
  return slot.step < slot.steps ? smaller(batch, slot.examples - slot.seen % slot.examples) : 0;
}

COVEY_PORTABLE void advance(Slot& slot, int batch) {
  if (slot.rows == 0) return;
  slot.seen += slot.rows;
  ++slot.step;
  slot.rows = slot.next_rows > 0 ? slot.next_rows : rows_of_step(slot, batch);
  if (slot.is_within_batch) return;
  slot.adam.mean_mass += slot.adam.mean_rate * (1 - slot.adam.mean_mass);
  slot.adam.variance_mass += slot.adam.variance_rate * (1 - slot.adam.variance_mass);
}

// What a launch covers.
struct Coverage {
  Frame frame;
  int slots = 0;
  int client_rows = 0;

  // The most that an extent can be for any one client.
  int bound(const Extent& extent) const {
    if (extent.per == Extent::Per::BatchRow) return extent.size * (extent.row < 0 ? frame.batch : 1);
    if (extent.per == Extent::Per::PastRow) return extent.size * client_rows;
    return extent.per == Extent::Per::WaveRow ? extent.size * frame.wave.rows : extent.size;
  }
};

// One client as a kernel sees it. A lane is the scratch memory that it trains in.
struct Cursor {
  const Slot* slot;
  int index;
  int lane;

  COVEY_PORTABLE float* at(const Ref& ref) const {
    int position = 0;
    if (ref.space == Space::Scratch || (ref.space >= Space::Gradient && ref.space <= Space::Total))
      position = lane;
    if ((ref.space >= Space::Local && ref.space <= Space::Variance) || ref.space == Space::Numbers)
      position = index;
    if (ref.space == Space::Global || ref.space == Space::Shared) position = slot->run;
    if (ref.space == Space::State) position = slot->state;
    if (ref.space == Space::NextState) position = slot->next_state;
    if (ref.space == Space::Batch) position = slot->first + slot->seen;
    if (ref.space == Space::Past) position = slot->first;
    return ref.base + position * ref.stride;
  }

  COVEY_PORTABLE int size(const Extent& extent, const Frame& frame) const {
    if (extent.per == Extent::Per::Step) return slot->rows > 0 ? extent.size : 0;
    if (extent.per == Extent::Per::Batch) return slot->rows > 0 && !slot->is_within_batch ? extent.size : 0;
    if (extent.row >= 0) return extent.row < slot->rows ? extent.size : 0;
    if (extent.per == Extent::Per::BatchRow) return extent.size * slot->rows;
    if (extent.per == Extent::Per::PastRow) return extent.size * slot->seen;
    return extent.per == Extent::Per::WaveRow ? extent.size * frame.wave.rows : extent.size;
  }

  COVEY_PORTABLE int example(int row, const Frame& frame) const {
    return frame.order[slot->first + slot->seen + row];
  }

  // The weight that the gradient of one of the client's past rows has in its weights by now.
  COVEY_PORTABLE float age_weight(int row, const Frame& frame) const {
    const int steps_per_epoch = ceil_div(slot->examples, frame.batch);
    const int step = row / slot->examples * steps_per_epoch + row % slot->examples / frame.batch;
    return frame.age_weights[slot->run * frame.table_floats + (slot->step - step)];
  }
};

}  // namespace covey
