// Trains a job's clients with the user's own program.
#pragma once

#include "federation/local_trainer.h"
#include "workers/starting_model.h"

namespace covey::workers {

// How many clients run at once, unless the user says.
int default_parallel(const GpuChoice& gpus, int cohort);

class WorkerTrainer final : public LocalTrainer {
 public:
  // The arguments are the scheduler's, and the references must outlive the trainer.
  WorkerTrainer(const Job& job, ClientFolders& folders, GpuChoice& gpus, int parallel,
                std::unique_ptr<Launcher> launcher = nullptr);

  // Both come before any round of a model that is kept here. The state is that of `starting_model` or of a
  // checkpoint.
  ModelState starting_model();
  // With `checks_buffers`, as for a new run or changed settings, throws if they may lack a variance.
  void set_model(ModelState state, int round, bool checks_buffers);

  // Asks the program of the job's own client for its starting weights, and copies them into the file.
  Reply offered_weights(int file);

  int client_count() const override { return job_.clients.count; }
  std::string client_name(int client) const override { return job_.clients.name(client); }
  GlobalModel& model() override { return model_.value(); }
  void train(const RoundRequest& request, const std::function<void(Updates&)>& take) override;
  Evaluation evaluate() override;
  std::vector<DeviceUsage> usage() override;
  std::vector<std::pair<std::string, Placement>> placements() const override;
  ClientReply train_client(const RoundRequest& request, const StoredTensors& global,
                           const Standing& standing) override;
  ClientEvaluation score_client(int client, int round, const StoredTensors& global,
                                const Standing& standing) override;
  void idle() override { pool_.scheduler().attend(false); }
  void settle(int client, int round, const Standing& standing) override;
  void dismiss() override;

 private:
  ClientReply run_one(const Task& task, const StoredTensors& global, Predictions* predictions = nullptr);
  ClientReport checked_report_of(const Outcome& outcome);
  Predictions predictions_of(const Outcome& outcome);
  Task task_of(Task::Kind kind, int client, int round);

  const Job& job_;
  ClientFolders& folders_;
  GpuChoice& gpus_;
  std::optional<HostModel> model_;
  Pool pool_;
  std::vector<TensorInfo> layout_;
  std::vector<std::string> buffers_;
  Metadata metadata_;
  int round_ = 0;
  bool has_warned_of_no_score_ = false;
  bool has_warned_of_outputs_ = false;
  bool has_warned_of_gpu_ = false;
  std::map<int, Placement> placements_;
};

}  // namespace covey::workers
