// What the one who runs the rounds has of a job: a server all the time, and a peer when it leads.
#pragma once

#include "app/open_device.h"
#include "app/run.h"
#include "app/sites/shared_model.h"
#include "net/server/remote_trainer.h"

namespace covey {

class ServerInputs {
 public:
  // Reads the model, the starting weights and any test data, which is scored on `device`. It completes the
  // job, which must outlive it.
  ServerInputs(Job& job, const std::string& device);
  ServerInputs(const ServerInputs&) = delete;
  ServerInputs& operator=(const ServerInputs&) = delete;

  // A job of programs has no model here.
  InitialState& initial() { return initial_; }

  // These are empty for a job of programs.
  const std::optional<SharedModel>& shared() const { return shared_; }
  net::ModelBrief brief() const { return shared_ ? shared_->brief() : net::ModelBrief(); }
  net::DataTerms data_terms() const { return shared_ ? shared_->terms : net::DataTerms(); }
  int classes() const { return shared_ ? shared_->dataset.classes : 0; }

  // Empty if the sites evaluate.
  const std::function<Score(const Tensors&)>& score() const { return score_; }

  // Of a job of programs: its `init`, in the form that a site offers, or else that site's weights.
  StartingModel ask_for_starting_model(net::RemoteTrainer& trainer) const;

  void forget_starting_weights();

  // "mlp at 3 sites, for 10 rounds"
  std::string describe(const char* member) const;

 private:
  void load_natively(Job& job, const std::string& device);
  void load_init();

  const Job& job_;
  std::optional<SharedModel> shared_;
  std::optional<StartingModel> init_;
  std::optional<OpenDevice> scoring_device_;
  std::function<Score(const Tensors&)> score_;
  InitialState initial_;
};

}  // namespace covey
