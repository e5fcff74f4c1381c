// A graph compiled for one batch size: its instructions and the memory that they need. No device is involved.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "engine/frame.h"
#include "engine/local_work.h"
#include "engine/switches.h"
#include "engine/weight_layout.h"
#include "federation/client_rule.h"
#include "model/emitter.h"
#include "model/graph.h"

namespace covey {

using Program = std::vector<Instruction>;

struct Plan {
  Mode mode = Mode::Training;
  int batch = 0;
  int client_examples = 0;  // the most that one client has
  int client_rows = 0;      // the same, counted once for each time that they are used
  LocalWork work;
  int runs = 1;
  int moments = 0;  // arrays of the optimiser's: one for momentum, two for Adam
  bool stores_gradients = false;
  bool has_anchor = false;
  bool clips_examples = false;    // a step is then a part of a batch, and `work` says only what that is
  bool measures_updates = false;  // into each slot's `norm`
  Switches switches;

  Program begin;    // before a client's first step
  Step step;        // repeated until the client is done
  Program end;      // after its last step
  Program combine;  // once the wave's factors are known

  WeightLayout weights;

  // By buffer id. Floats into a lane's scratch, or, for a buffer kept all round, into one row of all those.
  std::vector<int64_t> buffer_offsets;
  int64_t scratch_floats = 0;
  int64_t kept_width = 0;

  int64_t state_floats = 0;  // these two are of one client
  int64_t number_floats = 0;

  Space anchor() const { return has_anchor ? Space::Anchor : Space::Global; }
  int64_t total_floats() const {
    return clips_examples ? round_up(weights.stored_floats(), StartTotal::kFloats) : 0;
  }

  void for_each_ref(const std::function<void(Ref&)>& visit);
};

struct TrainingOptions {
  LocalWork work;
  int client_examples = 0;
  bool momentum = false;
  bool adam = false;
  bool clips = false;
  bool measures_updates = false;
  std::optional<bool> factor_dense = {};  // by default, wherever it pays
  int runs = 1;
  bool decays = false;
  bool pulls = false;
  bool clips_examples = false;
  ClientRule rule = {};
  const WeightLayout* layout =
      nullptr;  // another plan's, whose weights this one shares; nothing is then factored
  DeviceTraits device = {};
};

// Throws bad input if a batch or a client is too large to index.
Plan plan_training(const Graph& graph, const TrainingOptions& options);

// Lowers the batch, if need be, until a lane's scratch is within `most_bytes`.
Plan plan_evaluation(const Graph& graph, int batch, int64_t most_bytes, int steps,
                     const WeightLayout& weights, const DeviceTraits& device = {},
                     const EmitOptions& options = {});

// One that only gives each client a copy of the global weights.
Plan plan_copying(const WeightLayout& weights);

// A bound `combine` program, pointed at one run's model and rows.
Program aimed_at(const WaveShare& wave, Program combine);

void for_each_ref(Instruction& instruction, const std::function<void(Ref&)>& visit);
void for_each_read(Instruction instruction, const std::function<void(const Ref&)>& visit);
void for_each_write(Instruction instruction, const std::function<void(const Ref&)>& visit);

// The positions of the instructions that use each scratch buffer, the producer first.
std::vector<std::vector<size_t>> users_of_buffers(Step& step);

}  // namespace covey
