// A recurrent cell's whole walk along a sequence. The input's product is taken before, for all positions at
// once, and so is the weights' gradient after.
#pragma once

#include "model/ref.h"

namespace covey {

enum class Cell : int { Lstm, Gru, Tanh, Relu };

// Gates are in PyTorch's order. A state is the hidden values, followed in an LSTM by the cell's.
struct Recurrence {
  Cell cell = Cell::Lstm;
  int positions = 1;
  int hidden = 1;
  bool is_reversed = false;
  Ref weights = {};  // [hidden][gate width]
  Ref initial = {};  // a state for each example

  COVEY_PORTABLE int gate_width() const {
    return (cell == Cell::Lstm ? 4 : cell == Cell::Gru ? 3 : 1) * hidden;
  }
  COVEY_PORTABLE int kept_width() const { return cell == Cell::Gru ? 4 * hidden : gate_width(); }
  COVEY_PORTABLE int state_width() const { return cell == Cell::Lstm ? 2 * hidden : hidden; }

  // Counted through the batch, for this turn of the walk.
  COVEY_PORTABLE int place(int row, int turn) const {
    return row * positions + (is_reversed ? positions - 1 - turn : turn);
  }
};

// The arrays have a row for each position.
struct Scan {
  static constexpr const char* kName = "scan";

  Recurrence walk;
  Ref bias;
  Ref projected;  // the input's part of each gate
  Ref states;
  Ref kept;      // the gates, for the way back
  Ref previous;  // the hidden values that the position began with

  COVEY_READS(walk.weights, walk.initial, bias, projected)
  COVEY_WRITES(states, kept, previous)
};

struct ScanGradient {
  static constexpr const char* kName = "scan_gradient";

  Recurrence walk;
  Ref states;
  Ref kept;
  Ref gradient;
  Ref of_projected;
  Ref of_recurrent;  // of the state's part of each gate; the same array, except in a GRU
  Ref of_initial;    // on the way, that of the state reached so far

  COVEY_READS(walk.weights, walk.initial, states, kept, gradient)
  COVEY_WRITES(of_projected, of_recurrent, of_initial)
};

}  // namespace covey
