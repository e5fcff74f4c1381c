// Trains a whole cohort at once on one device, in waves when memory is short.
#pragma once

#include <memory>
#include <optional>

#include "data/dataset.h"
#include "engine/evaluator.h"
#include "engine/workspace.h"
#include "federation/trainer.h"

namespace covey {

struct EngineOptions {
  LocalSpec local;  // rounds may change the learning rate, and nothing else
  int cohort = 1;
  std::vector<OptimizerState> optimizer_states = {};
  bool evaluates = true;
  std::optional<int> parallel = {};  // an upper limit; by default all that the device can use
  std::optional<bool> factor_dense = {};
  bool wants_norms = false;    // whether `Updates::norm` will be asked of every client
  bool wants_updates = false;  // the same for `Updates::fetch`
};

class NativeTrainer final : public Trainer {
 public:
  // Takes all the memory that the run will need, or throws bad input if not even one client fits.
  // The device and the dataset must outlive the trainer. The weights are zero until they are restored.
  NativeTrainer(Device& device, const Graph& graph, const Dataset& dataset, const EngineOptions& options);

  // The --parallel that gives this trainer again.
  int parallel() const { return parallel_; }
  int wave_size() const { return workspace_->capacity(); }

  int client_count() const override { return dataset_.clients.count(); }
  std::string client_name(int client) const override { return dataset_.clients.name(client); }
  GlobalModel& model() override { return *model_; }
  void train(const RoundRequest& request, const std::function<void(Updates&)>& take) override;
  std::optional<Score> evaluate() override;
  std::vector<DeviceUsage> usage() override;

 private:
  Wave schedule(std::span<const ClientTask> tasks, const LocalSpec& local) const;
  void prepare_step_weights(const LocalSpec& local);

  Device& device_;
  const Dataset& dataset_;
  int judged_per_example_;
  int parallel_ = 0;
  int threads_ = 0;
  Feed feed_;
  std::unique_ptr<DeviceModel> model_;
  std::unique_ptr<Evaluator> evaluator_;
  std::unique_ptr<Workspace> workspace_;
  std::optional<LocalSpec> prepared_for_;
  StepWeights step_weights_;
};

// Scores weights on the dataset's test examples, with no room made for training.
Score score_weights(Device& device, const Graph& graph, const Dataset& dataset, const Tensors& weights);

}  // namespace covey
