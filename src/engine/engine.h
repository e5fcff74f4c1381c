// Trains a whole cohort at once on one device, in waves when memory is short. The cohort may be made of the
// clients of several runs, each with a global model of its own.
#pragma once

#include <memory>
#include <optional>

#include "data/dataset.h"
#include "engine/device_model.h"
#include "engine/private_rows.h"
#include "engine/scored_split.h"
#include "engine/state_cache.h"
#include "engine/wave_updates.h"
#include "federation/trainer.h"

namespace covey {

// Of one run. Runs that share an engine agree on the batch, the epochs or steps and the kind of optimiser,
// on the form of their rules and on what is scored. The first run's `parallel` and `factor_dense` hold for
// all.
struct EngineOptions {
  LocalSpec local;  // rounds may change its learning rate, and nothing else of it
  int cohort = 1;
  std::vector<OptimizerState> optimizer_states = {};
  bool evaluates = true;
  std::optional<int> parallel = {};  // an upper limit; by default all that the device can use
  std::optional<bool> factor_dense = {};
  bool wants_norms = false;    // whether `Updates::norm` will be asked of every client
  bool wants_updates = false;  // the same for `Updates::fetch`
  bool pulls = false;          // whether a round's `GradientTerms` may
  int side_sums = 0;
  ClientRule rule = {};
  std::optional<PrivateSteps> private_steps = {};
  Scoring scoring = {};
  uint64_t seed = 0;                 // of fine-tuning
  const Clients* clients = nullptr;  // by default the dataset's
  const Clients* held = nullptr;     // their examples for validation, if there are any
  Share share = {};                  // of the test data; the first run's holds for all
};

enum class ScoredPart { Test, Validation };

class Engine {
 public:
  struct Order {
    int run = 0;
    const RoundRequest* request = nullptr;
    const std::function<void(Updates&)>* take = nullptr;
    const Forecast* forecast = nullptr;
  };

  // Takes all the memory that the runs will need, or throws bad input if not even one client fits. The
  // device, the dataset and the clients must outlive the engine. The weights are zero until they are
  // restored.
  Engine(Device& device, const Graph& graph, const Dataset& dataset, std::vector<EngineOptions> runs);

  // The --parallel that gives this engine again.
  int parallel() const { return parallel_; }
  int threads() const { return threads_; }
  int wave_size() const { return workspace_->capacity(); }

  const Clients& clients(int run) const { return *runs_[run].options.clients; }
  DeviceModel& model(int run) { return *runs_[run].model; }
  ClientStore* client_store(int run) { return runs_[run].store.get(); }

  // How many examples a client trains on in a round, with repeats.
  int64_t rows(int run, int client) const {
    return workspace_->plan().work.row_count(clients(run).size(client));
  }

  // Whether a forecast lets it start a round before the last one's reports are read.
  const Plan& plan() const { return workspace_->plan(); }
  bool runs_ahead() const { return workspace_->plan().switches.on(Feature::RunAhead); }
  bool is_ahead() const { return ahead_.has_value(); }

  // As `Trainer::train`, for each of the orders, which are of different runs.
  void train(std::span<const Order> orders);

  // Null if the run has none.
  const ScoredSplit* split(int run, ScoredPart part) const;
  const EvaluateSpec& wanted(int run) const { return runs_[run].options.scoring.wanted; }

  // For each of the split's groups. Engines share only the test data that the global model scores; the first
  // does all else.
  std::vector<Tallies> tally(int run, ScoredPart part);
  bool shares_test(int run) const;

  DeviceUsage usage();

 private:
  struct Run {
    EngineOptions options;
    std::unique_ptr<DeviceModel> model = {};
    std::unique_ptr<ClientStore> store = {};
    std::array<std::optional<ScoredSplit>, 2> splits = {};
    std::optional<std::pair<LocalSpec, double>> prepared_for = {};  // with its pull
    StepWeights step_weights = {};
  };

  // For one part of every run.
  struct PartScorer {
    std::optional<Evaluator> global;
    std::optional<Evaluator> own;
    std::vector<ExampleGroup> most_groups;
  };

  struct Task {
    const Order* order = nullptr;
    ClientTask client;
  };

  // A wave that has been queued, with the clients of each order in turn.
  struct StartedWave {
    Wave wave;
    std::vector<int> places;  // of the tasks, among the slots
  };

  // A round that was started on a forecast, with all that its results depend on.
  struct RoundAhead {
    struct Basis {
      int run = 0;
      int64_t model_version = 0;
      bool weighs_by_examples = false;
      RoundRequest request;

      bool operator==(const Basis&) const = default;
    };

    std::vector<Basis> bases;
    StartedWave started;
  };

  int largest_parallel(const Plan& plan, int cohort, double fixed_bytes) const;
  void plan_scoring(const Graph& graph, const Dataset& dataset, const TrainingOptions& training,
                    const WeightLayout& layout);
  Concurrency own_concurrency(int parallel) const;
  double scoring_bytes(int parallel) const;
  void reserve_scoring(const SharedMemory& memory);
  std::vector<Tallies> tally_with_own_models(int run, Evaluator& evaluator, const ScoredSplit& split);

  void reserve_states(const Plan& plan, const WeightLayout& layout, int slots, double other_bytes);
  int place_of_state(int run, int client);

  void prepare_round(int run, const RoundRequest& request);
  void add_client(const Task& task, Wave& wave);
  void train_own_models(Wave& usual);

  // Those of one run are adjacent.
  std::vector<Task> tasks_of(std::span<const Order> orders) const;
  StartedWave start_wave(std::span<const Task> tasks);
  std::vector<std::pair<const Order*, WaveUpdates>> updates_of(std::span<const Task> tasks,
                                                               StartedWave& started);
  void train_wave(std::span<const Task> tasks);

  // For a round of one short wave whose every order has a forecast.
  bool can_run_ahead(std::span<const Order> orders) const;
  std::vector<RoundAhead::Basis> bases_of(std::span<const Order> orders) const;
  void train_ahead(std::span<const Order> orders, std::optional<RoundAhead> ahead);
  void start_next_round(std::span<const Order> orders);

  Device& device_;
  const Dataset& dataset_;
  int judged_per_example_;
  int parallel_ = 0;
  int threads_ = 0;
  Feed feed_;
  std::vector<Run> runs_;
  std::unique_ptr<StateCache> states_;
  std::unique_ptr<Workspace> workspace_;
  std::unique_ptr<Executor> own_model_executor_;
  std::array<PartScorer, 2> scorers_;
  std::optional<Plan> preparing_plan_;  // gives each slot its client's own model, fine-tuned
  std::unique_ptr<Workspace> preparing_;
  std::optional<RoundAhead> ahead_;
};

// Adds a client that trains on these examples by `request`, with no state.
Slot& add_training(Wave& wave, const LocalWork& work, ExampleGroup examples, const RoundRequest& request,
                   RandomKey key);

}  // namespace covey
