// Opens a job for `engine: torch`, and owns what it runs on.
#pragma once

#include "app/load_model.h"
#include "app/read_splits.h"
#include "app/training_clients.h"
#include "eager/eager_trainer.h"
#include "model/unsupported.h"

namespace covey {

class TorchExecutor {
 public:
  // The job must outlive it. `follows_native` keeps it from repeating what that engine has said of the
  // device.
  TorchExecutor(Job& job, LoadedData data, const std::string& device, std::optional<int> parallel,
                bool follows_native);

  const Dataset& dataset() const { return data_.dataset; }
  const Model& model() const { return model_; }  // its graph lists its tensors, and computes nothing
  const std::string& precision() const { return precision_; }
  eager::EagerTrainer& trainer() { return trainer_.value(); }

  void set_model(const ModelState& state, int round = 0);

 private:
  LoadedData data_;
  TrainingClients clients_;
  Model model_;
  std::string precision_;
  workers::KeptFolder folder_;
  std::optional<eager::EagerTrainer> trainer_;
};

// Says why PyTorch will train the job, or throws the cause if it may not.
void fall_back_to_torch(const Job& job, const Unsupported& cause);

// Calls `natively`, unless the job or its model calls for PyTorch. `in_torch` is told if the first was tried.
template <class Natively, class InTorch>
auto with_engine_of(const Job& job, Natively natively, InTorch in_torch) {
  if (job.engine == "torch") return in_torch(false);
  try {
    return natively();
  } catch (const Unsupported& cause) {
    fall_back_to_torch(job, cause);
  }
  return in_torch(true);
}

}  // namespace covey
