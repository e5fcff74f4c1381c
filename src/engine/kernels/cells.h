// The recurrent cells, for one hidden unit at one position. The op's Refs point at the client's own data.
#pragma once

#include "engine/scalar_rules.h"

namespace covey {

// The state that this turn of the walk begins with.
COVEY_PORTABLE const float* state_before(const Recurrence& walk, const Ref& states, int row, int turn) {
  return turn == 0 ? walk.initial.base + row * walk.state_width()
                   : states.base + walk.place(row, turn - 1) * walk.state_width();
}

struct CellStep {
  int hidden;
  const float* sums;  // the state's part of each gate, without the bias; it may be `kept`
  const float* bias;
  const float* projected;
  const float* before;
  float* state;
  float* kept;
  float* previous;

  COVEY_PORTABLE CellStep(const Scan& op, int row, int turn, const float* its_sums)
      : hidden(op.walk.hidden),
        sums(its_sums),
        bias(op.bias.base),
        projected(op.projected.base + op.walk.place(row, turn) * op.walk.gate_width()),
        before(state_before(op.walk, op.states, row, turn)),
        state(op.states.base + op.walk.place(row, turn) * op.walk.state_width()),
        kept(op.kept.base + op.walk.place(row, turn) * op.walk.kept_width()),
        previous(op.previous.base + op.walk.place(row, turn) * hidden) {}

  COVEY_PORTABLE void compute(Cell cell, int unit) const {
    const int second = unit + hidden;
    const int third = second + hidden;
    const int fourth = third + hidden;
    previous[unit] = before[unit];
    if (cell == Cell::Lstm) {
      const float input = kept[unit] = sigmoid_of(gate(unit));
      const float forget = kept[second] = sigmoid_of(gate(second));
      const float candidate = kept[third] = tanh_of(gate(third));
      const float output = kept[fourth] = sigmoid_of(gate(fourth));
      const float memory = state[second] = forget * before[second] + input * candidate;
      state[unit] = output * tanh_of(memory);
    } else if (cell == Cell::Gru) {
      const float reset = kept[unit] = sigmoid_of(gate(unit));
      const float update = kept[second] = sigmoid_of(gate(second));
      const float recalled = kept[fourth] = sums[third] + bias[third];
      const float candidate = kept[third] = tanh_of(projected[third] + reset * recalled);
      state[unit] = candidate + update * (before[unit] - candidate);
    } else {
      state[unit] = kept[unit] = cell == Cell::Tanh ? tanh_of(gate(unit)) : relu_of(gate(unit));
    }
  }

  COVEY_PORTABLE float gate(int column) const { return projected[column] + (sums[column] + bias[column]); }
};

// `carried` comes in as the later turns' gradient of this state. It leaves as that of the state before, apart
// from what reaches that through the weights.
struct CellGradient {
  int hidden;
  const float* gradient;
  const float* state;
  const float* before;
  const float* kept;
  float* carried;
  float* of_projected;
  float* of_recurrent;

  COVEY_PORTABLE CellGradient(const ScanGradient& op, int row, int turn)
      : hidden(op.walk.hidden),
        gradient(op.gradient.base + op.walk.place(row, turn) * op.walk.state_width()),
        state(op.states.base + op.walk.place(row, turn) * op.walk.state_width()),
        before(state_before(op.walk, op.states, row, turn)),
        kept(op.kept.base + op.walk.place(row, turn) * op.walk.kept_width()),
        carried(op.of_initial.base + row * op.walk.state_width()),
        of_projected(op.of_projected.base + op.walk.place(row, turn) * op.walk.gate_width()),
        of_recurrent(op.of_recurrent.base + op.walk.place(row, turn) * op.walk.gate_width()) {}

  COVEY_PORTABLE void compute(Cell cell, int unit) const {
    const int second = unit + hidden;
    const int third = second + hidden;
    const int fourth = third + hidden;
    const float of_hidden = gradient[unit] + carried[unit];
    if (cell == Cell::Lstm) {
      const float input = kept[unit];
      const float forget = kept[second];
      const float candidate = kept[third];
      const float output = kept[fourth];
      const float squashed = tanh_of(state[second]);
      const float of_memory =
          gradient[second] + carried[second] + of_hidden * output * (1 - squashed * squashed);
      of_projected[unit] = of_memory * candidate * input * (1 - input);
      of_projected[second] = of_memory * before[second] * forget * (1 - forget);
      of_projected[third] = of_memory * input * (1 - candidate * candidate);
      of_projected[fourth] = of_hidden * squashed * output * (1 - output);
      carried[second] = of_memory * forget;
      carried[unit] = 0;
    } else if (cell == Cell::Gru) {
      const float reset = kept[unit];
      const float update = kept[second];
      const float candidate = kept[third];
      const float of_candidate = of_projected[third] = of_hidden * (1 - update) * (1 - candidate * candidate);
      of_recurrent[unit] = of_projected[unit] = of_candidate * kept[fourth] * reset * (1 - reset);
      of_recurrent[second] = of_projected[second] =
          of_hidden * (before[unit] - candidate) * update * (1 - update);
      of_recurrent[third] = of_candidate * reset;
      carried[unit] = of_hidden * update;
    } else {
      of_projected[unit] =
          cell == Cell::Tanh ? of_hidden * (1 - state[unit] * state[unit]) : gated(of_hidden, state[unit]);
      carried[unit] = 0;
    }
  }
};

}  // namespace covey
