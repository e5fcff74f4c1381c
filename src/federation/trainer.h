// What the round loop needs from any place that trains clients.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/philox.h"
#include "federation/client_store.h"
#include "federation/score.h"
#include "federation/server_rule.h"
#include "federation/training_record.h"
#include "job/job.h"
#include "tensor/tensors.h"

namespace covey {

struct ClientTask {
  int client = 0;
  RandomKey key;  // the source of all this client's draws in this round

  bool operator==(const ClientTask&) const = default;
};

// A client steps along g + pull * (w - the round's starting weights) + the offset of its `ClientRule`, as
// most published algorithms do. `local.clip` bounds that whole sum.
struct GradientTerms {
  double pull = 0;

  bool operator==(const GradientTerms&) const = default;
};

struct RoundRequest {
  std::vector<ClientTask> tasks;
  LocalSpec local;
  int round = 0;
  GradientTerms gradient = {};

  // Under privacy for each client. The last two are deviations: of the sum's noise, and an adaptive clip's.
  double update_clip = 0;
  double update_noise = 0;
  double count_noise = 0;

  bool operator==(const RoundRequest&) const = default;
};

// What the server will do with a round's updates, where that can be told before they are made.
struct Forecast {
  bool weighs_by_examples = true;
  ServerRule rule;                        // along the mean of the sound ones
  std::optional<RoundRequest> next = {};  // unless the model is to be scored first, or the run ends

  float factor(int64_t examples) const { return weighs_by_examples ? static_cast<float>(examples) : 1; }
};

// Where and when a client's program ran.
struct Placement {
  std::vector<std::string> gpus = {};             // UUIDs
  std::optional<bool> used_gpu = {};              // empty if that cannot be told
  std::optional<int64_t> peak_memory_bytes = {};  // on any one of them
  double start = 0;                               // in seconds into the round
  double seconds = 0;
  int attempts = 1;

  // Filled in for the log, unless the round is masked.
  std::optional<int64_t> examples = {};
  std::optional<double> share = {};  // of the round's weight
  std::optional<double> norm = {};
  std::optional<double> loss = {};
  std::optional<int> staleness = {};
};

// Folds one task's GPUs, use and peak into a client's.
void merge_into(Placement& whole, const Placement& part);

struct ClientReport {
  int client = 0;
  int64_t examples = 0;
  Metrics train;
  std::string fault;        // why the update cannot be used; empty if it can
  std::string remedy = {};  // for a fault that is not divergence
  std::optional<Placement> placement = {};
  double weight = 1;                  // a swarm's peer may count for more or less
  int rank = 0;                       // where a cohort is split
  int64_t steps = 0;                  // of the native engine's optimiser
  int staleness = 0;                  // the server's steps since the model that it began from
  std::optional<int64_t> bytes = {};  // if it was compressed

  // Filled in by the server.
  double factor = 0;                           // its weight in the mean
  double scale = 1;                            // of its update, except for statistics and counters
  std::optional<double> norm = {};             // of a site's or a program's update
  std::vector<float> side_factors = {};        // in each of the algorithm's side sums
  std::map<std::string, double> addends = {};  // whose totals the algorithm's step needs

  std::shared_ptr<Tensors> message = {};  // of a user's `reply` that ran in PyTorch; emptied once it is taken
};

// Over the reports that a round counts. Of a masked round, the server knows no more.
struct CohortTotals {
  double factor = 0;
  int64_t examples = 0;
  Metrics train = {};
  std::map<std::string, double> addends = {};
  std::string why_void = {};  // a masked round has no sum, and may not be tried again

  double addend(const std::string& name) const { return addends.contains(name) ? addends.at(name) : 0; }
};

// What one update is multiplied by in the sum. With 0 for its parameters, it is left out whole.
struct UpdateFactor {
  float parameters = 0;
  float statistics = parameters;  // and counters

  bool operator==(const UpdateFactor&) const = default;
};

// The updates (client minus global) of some of a round's clients. They stay where they were computed, and
// are valid only inside the callback that is handed them. Masked ones cannot be read, and by default throw.
class Updates {
 public:
  virtual ~Updates() = default;

  virtual std::span<const ClientReport> reports() const = 0;

  // Adds each update, times its factor, to the global model's pending sum. A faulty one's factor must be 0.
  virtual void add_to_sum(std::span<const UpdateFactor> factors);

  // The same for one of the further sums that an algorithm may ask for.
  virtual void add_to_side_sum(int side, std::span<const UpdateFactor> factors);

  // Copies one sound update to the host. Slow: for the rules that need whole updates.
  virtual Tensors fetch(int index);

  // The L2 norm of one sound update's float32 tensors.
  virtual double norm(int index);

  // Null unless the updates were masked. Then these are all of a round's, the sites have run the reply
  // stages, the model's sums hold the result, and nothing but `reports` may be called.
  virtual const CohortTotals* masked_totals() const { return nullptr; }
};

// One number that a server optimiser keeps for each weight, on the device.
struct OptimizerState {
  std::string name;  // in checkpoints; no two optimisers share one
  float initial = 0;
};

// All that must be stored to go on from a round.
struct ModelState {
  Tensors weights = {};
  std::map<std::string, Tensors> optimizer = {};  // the optimiser's and the algorithm's; any may be missing
  Metadata metadata = {};                         // for the model's file
  std::optional<TrainingRecord> record = {};
  std::vector<std::string> masks = {};  // the tensors that may hold an infinity; not stored
  Tensors clients = {};                 // the index of a `ClientStore`
  Tensors best = {};                    // the weights that scored best
};

// The group of `ModelState::optimizer` that is the algorithm's.
constexpr const char* kServerStateGroup = "algorithm";

// A tensor of real numbers that a round can change.
struct ChangingTensor {
  std::string name;
  Shape shape;
  bool is_statistic = false;  // if so, it bypasses the server optimiser
  int64_t element_bytes = sizeof(float);
};

// The global weights, the pending sum of updates and the server optimiser's state, on the trainer's device.
class GlobalModel {
 public:
  virtual ~GlobalModel() = default;

  virtual std::vector<ChangingTensor> changing_tensors() const = 0;

  // The integer tensors that a round can change.
  virtual std::vector<std::string> counters() const = 0;

  // Starts the pending sum from noise rather than zero. `fill` is handed a place for each number that can
  // change, in no stated order, and perhaps some to spare.
  virtual void start_sum(const std::function<void(std::span<float>)>& fill) = 0;

  // Applies the rule along the pending sum over `total_weight`, and clears that sum. May return before it is
  // done. Statistics and integer tensors bypass the rule, and frozen tensors never change.
  virtual void step(const ServerRule& rule, double total_weight) = 0;

  // The same, but along `direction`, which holds exactly the changing tensors. Integer tensors still take
  // the pending sum over `total_weight`.
  virtual void step_along(const Tensors& direction, const ServerRule& rule, double total_weight) = 0;

  virtual void wait() = 0;

  // Copies to the host, and so slow. The first is the changing tensors' pending sum over `total_weight`.
  virtual Tensors fetch_mean(double total_weight) = 0;
  virtual Tensors fetch_weights() = 0;
  virtual Tensors take_side_sum(int side) = 0;  // which leaves it zero

  // An algorithm's own tensors, which are saved and restored with the model. Empty at first.
  Tensors& server_state() { return server_state_; }

  virtual ModelState save() = 0;
  virtual void restore(const ModelState& state) = 0;

  // Null where the clients train in this process.
  virtual TrainingRecord* record() { return nullptr; }

 protected:
  void save_server_state(ModelState& state) const;
  void restore_server_state(const ModelState& state);

 private:
  Tensors server_state_;
};

struct DeviceUsage {
  std::string kind;  // "cpu" or "cuda"
  std::string name;
  std::optional<std::string> uuid;
  double busy_seconds = 0;  // since the device was opened; on the CPU, the mean over its threads
  int64_t peak_memory_bytes = 0;
};

// A fault that would be the same wherever the round was run.
struct Divergence : Error {
  using Error::Error;
};

class Trainer;

// One run's part of a round.
struct Assignment {
  Trainer* trainer = nullptr;
  const RoundRequest* request = nullptr;
  std::function<void(Updates&)> take;
  const Forecast* forecast = nullptr;
};

class Trainer {
 public:
  virtual ~Trainer() = default;

  virtual int client_count() const = 0;
  virtual std::string client_name(int client) const = 0;
  virtual GlobalModel& model() = 0;

  // Trains the clients from the global weights, and hands `take` their updates, a group at a time and in
  // an order that depends only on the request. Throws if a signal stops it; the weights are then unchanged.
  virtual void train(const RoundRequest& request, const std::function<void(Updates&)>& take) = 0;

  // The same for several runs, of which this is one. Trainers that share a device make one cohort of them.
  virtual void train_together(std::span<const Assignment> assignments);

  // Whether it has a use for a forecast. Given one, it may step the model before it hands over the updates.
  virtual bool runs_ahead() const { return false; }

  // Whether it has started the round that the last forecast gave.
  virtual bool is_ahead() const { return false; }

  // Null if the clients keep no state, or keep it themselves.
  virtual ClientStore* client_store() { return nullptr; }

  virtual Evaluation evaluate() = 0;

  virtual std::vector<DeviceUsage> usage() = 0;

  // For each client whose program has trained so far: every GPU that it had, and its largest peak.
  virtual std::vector<std::pair<std::string, Placement>> placements() const { return {}; }
};

}  // namespace covey
