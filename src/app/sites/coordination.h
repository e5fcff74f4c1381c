// What the one who runs the rounds has of a job: a server all the time, and a peer when it leads.
#pragma once

#include "app/beginning.h"
#include "app/open_device.h"
#include "app/sites/shared_model.h"
#include "net/server/remote_trainer.h"

namespace covey {

class Coordination {
 public:
  // Reads the model, the starting weights and any test data, which is scored on `device`. It completes the
  // job, which must outlive it.
  Coordination(Job& job, const std::string& device);
  Coordination(const Coordination&) = delete;
  Coordination& operator=(const Coordination&) = delete;

  Beginning& beginning() { return beginning_; }

  // Empty for a job of programs.
  const std::optional<SharedModel>& shared() const { return shared_; }

  // Empty if the sites evaluate.
  const std::function<Score(const Tensors&)>& score() const { return score_; }

  // Of a job of programs: its `init`, in the form that a site offers, or else that site's weights.
  StartingModel ask_for_starting_model(net::RemoteTrainer& trainer) const;

  void forget_starting_weights();

  // "mlp at 3 sites, for 10 rounds"
  std::string describe(const char* member) const;

 private:
  void begin_natively(Job& job, const std::string& device);
  void begin_with_programs();

  const Job& job_;
  std::optional<SharedModel> shared_;
  std::optional<StartingModel> init_;
  std::optional<OpenDevice> scoring_device_;
  std::function<Score(const Tensors&)> score_;
  Beginning beginning_;
};

}  // namespace covey
