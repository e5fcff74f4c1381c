#pragma once

#include "engine/kernels/grid_point.h"

namespace covey {

template <class V, class Subgroup>
COVEY_PORTABLE void compute(const Fetch& op, const GridPoint& at, Subgroup /*subgroup*/) {
  const Frame& frame = *at.frame;
  const int64_t example = Cursor{at.slot, 0, 0}.example(at.image, frame);
  op.out.base[at.image * op.width + at.channel] =
      op.first == Fetch::kClass ? static_cast<float>(frame.labels[example])
                                : frame.targets[example * frame.target_stride + op.first + at.channel];
}

// A normal draw is Box and Muller's.
template <class V, class Subgroup>
COVEY_PORTABLE void compute(const Draw& op, const GridPoint& at, Subgroup /*subgroup*/) {
  const int element = at.image * op.width + at.channel;
  const RandomBlock draws = random_block(at.slot->dropout_key, element, at.slot->step, op.ordinal, 2);
  const float even = static_cast<float>(draws.words[0] >> 8) * 0x1p-24F;
  const float turn = static_cast<float>(draws.words[1] >> 8) * 0x1p-24F;
  op.out.base[element] = op.is_normal ? sqrtf(-2 * logf(1 - even)) * cos_of(6.28318531F * turn) : even;
}

COVEY_PORTABLE int start_of(const Crop::Cut& cut, uint32_t draw) {
  return cut.first + static_cast<int>(uint64_t{draw} * static_cast<uint32_t>(cut.choices) >> 32);
}

template <class V, class Subgroup>
COVEY_PORTABLE void compute(const Crop& op, const GridPoint& at, Subgroup subgroup) {
  const RandomBlock draws = crop_draws(*at.slot, at.image);
  const int y = start_of(op.down, draws.words[0]) + at.y;
  const int left = start_of(op.across, draws.words[1]);
  const bool flipped = op.flips && draws.words[2] >> 31 != 0;
  const float fill = op.fill * (at.frame->is_uint8 ? 255.0F : 1.0F);
  float* out = op.out.base + (at.image * op.down.outputs + at.y) * op.across.outputs * op.channels;
  for (int column = subgroup.member; column < op.across.outputs; column += subgroup.size) {
    const int x = left + (flipped ? op.across.outputs - 1 - column : column);
    const bool inside = y >= 0 && y < op.down.inputs && x >= 0 && x < op.across.inputs;
    const int pixel = ((at.image * op.down.inputs + y) * op.across.inputs + x) * op.channels;
    for (int channel = 0; channel < op.channels; ++channel) {
      out[column * op.channels + channel] =
          inside ? op.in.base[pixel + channel] : fill * at.frame->scale[channel] + at.frame->shift[channel];
    }
  }
}

// The entry that an index names, or -1.
COVEY_PORTABLE int entry_of(const Table& table, float index) {
  const bool named = index >= 0 && index < static_cast<float>(table.entries) && index == truncf(index);
  return named ? static_cast<int>(index) : -1;
}

template <class V, class Subgroup>
COVEY_PORTABLE void compute(const Lookup& op, const GridPoint& at, Subgroup /*subgroup*/) {
  const Table& table = op.table;
  const int place = at.image * op.count + at.x;
  const int entry = entry_of(table, op.indices.base[place]);
  if (entry < 0) at.slot->stray_index = true;
  const float* source =
      table.ref.base + (larger(entry, 0) * table.entry_stride + at.channel * table.column_stride);
  write(op.out.base + (place * table.width + at.channel), read_apart<V>(source, table.column_stride));
}

template <class V, class Subgroup>
COVEY_PORTABLE void compute(const LookupGradient& op, const GridPoint& at, Subgroup subgroup) {
  const Table& table = op.table;
  const int places = at.slot->rows * op.count;
  for (int place = 0; place < places; ++place) {
    const int entry = entry_of(table, op.indices.base[place]);
    if (entry % LookupGradient::kOwners != at.x || entry == op.padding) continue;
    for (int column = subgroup.member; column < table.width; column += subgroup.size) {
      table.ref.base[entry * table.entry_stride + column * table.column_stride] +=
          op.gradient.base[place * table.width + column];
    }
  }
}

template <class V, class Subgroup>
COVEY_PORTABLE void compute(const TargetLoss& op, const GridPoint& at, Subgroup subgroup) {
  const Cursor cursor{at.slot, 0, 0};
  const int count = at.slot->rows * op.width;
  double loss = 0;
  int correct = 0;
  for (int i = subgroup.member; i < count; i += subgroup.size) {
    const float output = op.outputs.base[i];
    const float target =
        at.frame->targets[int64_t{cursor.example(i / op.width, *at.frame)} * at.frame->target_stride +
                          i % op.width];
    float slope = 2 * (output - target);
    if (op.binary) {
      loss += relu_of(output) - output * target + log1pf(expf(-fabsf(output)));
      slope = sigmoid_of(output) - target;
      correct += (output > 0) == (target > 0.5F) ? 1 : 0;
    } else {
      loss += (output - target) * (output - target);
    }
    if (op.gradient.base != nullptr) op.gradient.base[i] = slope / static_cast<float>(count);
  }
  const float total = subgroup.sum(static_cast<float>(loss));
  correct = subgroup.sum(correct);
  if (!subgroup.leads()) return;
  at.slot->loss_sum += static_cast<double>(total) / op.width;
  at.slot->correct += correct;
}

}  // namespace covey
