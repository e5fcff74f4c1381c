// Trains a job's clients at their own sites.
#pragma once

#include "federation/host_model.h"
#include "federation/starting_model.h"
#include "net/server/sites.h"

namespace covey::net {

struct NoQuorum : Error {
  using Error::Error;
};

class RemoteTrainer final : public Trainer {
 public:
  // Updates wait in `folder`. `score` may be empty, and then the sites score their test data. The references
  // must outlive the trainer.
  RemoteTrainer(const Job& job, Sites& sites, Path folder, std::function<Score(const Tensors&)> score);

  // Of the first listed site that is ready, once that is the first of all or there is a quorum.
  StartingModel ask_for_weights(std::string& site_name);

  // Comes before any round. The `frozen` tensors go to a site only once, and never to a peer.
  void set_model(const ModelState& state, TensorRoles roles, int round, TensorNames frozen = {});

  // For the model's file, here and at the sites.
  void add_metadata(const std::string& key, std::string value) {
    metadata_[key] = std::move(value);
    model_.value().set_metadata(metadata_);
  }

  // Gives the sites the final model, which tells them that the job is over.
  void dismiss();

  int client_count() const override { return job_.clients.count; }
  std::string client_name(int client) const override { return job_.clients.name(client); }
  GlobalModel& model() override { return model_.value(); }
  void train(const RoundRequest& request, const std::function<void(Updates&)>& take) override;
  Evaluation evaluate() override;
  std::vector<DeviceUsage> usage() override;
  std::vector<std::pair<std::string, Placement>> placements() const override;

 private:
  std::shared_ptr<PendingTask> post(Task::Kind kind, int round, const std::vector<int>& sites);

  // Hands on each site's answer in the sites' order, with a fault in place of one that does not come.
  void gather(PendingTask& pending, const std::vector<int>& sites, const std::function<void(Answer&)>& take);
  void withdraw_shut_out(PendingTask& pending) const;
  void note_absences(PendingTask& pending) const;
  void tell_of_drop(const Task& task, const ClientReport& report);
  NoQuorum no_quorum(const Task& task, int answers, int needed, const std::vector<int>& missing) const;
  std::string describe(const std::vector<int>& sites) const;
  void tell_of_waiting(const Task& task, double seconds, const std::function<std::vector<int>()>& sites);
  Metrics in_own_terms(const Metrics& metrics) const;

  const Job& job_;
  Sites& sites_;
  Path folder_;
  std::function<Score(const Tensors&)> score_;
  std::optional<HostModel> model_;
  Metadata metadata_;
  TensorNames frozen_;
  std::shared_ptr<Spool> spool_;
  int round_ = 0;
  bool has_trained_ = false;
  bool has_warned_of_no_score_ = false;
  double next_note_at_ = 0;
  std::map<int, Placement> placements_;
};

}  // namespace covey::net
