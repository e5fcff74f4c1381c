// The data and the model of runs that train as one cohort.
#pragma once

#include <deque>
#include <map>

#include "app/model_weights.h"
#include "app/read_splits.h"
#include "app/training_clients.h"
#include "engine/engine.h"

namespace covey {

void require_trained_weights(const Job& job, const Graph& graph);

// For a run on its own. It completes the job's `resolved`, and is silent if it `is_repeat`.
LoadedData load_training_data(Job& job, bool is_repeat);

// The examples are read once. What differs between the runs is only how they are dealt to clients.
class RunInputs {
 public:
  struct Prepared {
    const Model& model;
    uint64_t data_fingerprint = 0;
    int cohort = 0;
    EngineOptions options;
  };

  RunInputs() = default;

  // With the first job's data, already read.
  explicit RunInputs(LoadedData data) : data_(std::move(data)) {}

  // Completes the job's `resolved`. Throws bad input if it does not fit its data or its model.
  Prepared prepare(Job& job);

  // Once a job has been prepared. A run's clients are those of its options.
  const Dataset& dataset() const { return data_->dataset; }
  const Graph& graph() const { return models_.begin()->second.graph; }

 private:
  const Model& model_for(const Job& job);

  std::optional<LoadedData> data_;
  std::deque<Clients> partitions_;
  std::deque<TrainingClients> arrangements_;
  std::map<uint64_t, Model> models_;  // by seed, where a Python function draws its weights from that
};

}  // namespace covey
