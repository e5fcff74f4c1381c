// `engine: torch`: each client is trained by PyTorch itself, in a worker that runs the user's Python. Covey
// still draws the cohorts, shuffles and crops, and combines the updates.
#pragma once

#include "eager/tasks.h"
#include "job/job_key.h"
#include "workers/pool.h"

namespace covey::eager {

// What a worker has found out about the model.
struct Module {
  Tensors weights = {};
  TensorRoles roles = {};
  std::map<std::string, bool> arrays = {};  // that it or its loss takes by name, and whether as integers
  bool takes_integers = false;
  int outputs = 0;  // for each example or position; 0 under the user's own loss
  int least_batch = 1;
  std::string precision = {};
  std::string adapter = {};
};

class EagerTrainer final : public Trainer {
 public:
  // `command` starts a worker, and `device` is auto, cpu or cuda. The references must outlive the trainer.
  EagerTrainer(const Job& job, const Dataset& dataset, Words command, const std::string& device,
               std::optional<int> parallel);

  // These come first, in this order. In between, the dataset may be fitted to the module. `class_weights` may
  // be empty.
  Module describe();
  void share_data(std::vector<float> class_weights);
  void set_model(const ModelState& state, TensorRoles roles, int round);

  int parallel() const { return parallel_; }
  void dismiss() { pool_.scheduler().dismiss(); }

  int client_count() const override { return dataset_.clients.count(); }
  std::string client_name(int client) const override { return dataset_.clients.name(client); }
  GlobalModel& model() override { return model_.value(); }
  void train(const RoundRequest& request, const std::function<void(Updates&)>& take) override;
  std::optional<Score> evaluate() override;
  std::vector<DeviceUsage> usage() override { return pool_.scheduler().usage(); }

 private:
  // Throws if the worker failed or refused.
  workers::Reply& reply_of(workers::Outcome& outcome) const;

  const Job& job_;
  const Dataset& dataset_;
  const Job workers_job_;  // as if it had a program
  workers::KeptFolder temporary_;
  workers::ClientFolders folders_{temporary_.path() / "clients", workers_job_.clients, true};
  workers::GpuChoice gpus_;
  int parallel_;
  LocalWork work_;
  std::vector<float> class_weights_;
  std::optional<SharedExamples> train_;
  std::optional<SharedExamples> test_;
  std::optional<HostModel> model_;
  int round_ = 0;
  workers::Pool pool_{workers_job_, folders_, gpus_, parallel_};
};

}  // namespace covey::eager
