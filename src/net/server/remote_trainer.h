// Trains a job's clients at their own sites.
#pragma once

#include "federation/host_model.h"
#include "federation/starting_model.h"
#include "net/server/masked_sum.h"
#include "net/server/update_buffer.h"

namespace covey::net {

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

  // One of the two tasks of the statistics, summed over the sites. It needs no model.
  SiteSum sum_statistics(const Summands& known);

  // It is called before each round.
  void set_interlude(std::function<void()> interlude) { interlude_ = std::move(interlude); }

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
  // A task with the model as it is now, to be put to any sites, and more than once.
  SiteRequest prepare(Task::Kind kind, int round, const std::vector<int>& sites);
  std::shared_ptr<PendingTask> post(Task::Kind kind, int round, const std::vector<int>& sites);
  void choose_encoding();
  bool hand_on(const Task& task, Answer& answer, const std::function<void(Updates&)>& take);
  void train_in_clear(const RoundRequest& request, const std::vector<int>& sites,
                      const std::function<void(Updates&)>& take);
  void score_in_clear(const std::vector<int>& sites, ScoreSheet& test, ScoreSheet& validation);
  void score_masked(ScoreSheet& test, ScoreSheet& validation);
  void warn_of_missing_score(const ClientReport& report) const;

  const Job& job_;
  Sites& sites_;
  const bool is_masked_;
  Gatherer gatherer_;
  Path folder_;
  MaskedSummer summer_;
  UpdateBuffer buffer_;
  UpdateEncoding encoding_;
  Descriptor decoded_file_;
  std::function<Score(const Tensors&)> score_;
  std::function<void()> interlude_;
  std::optional<HostModel> model_;
  Metadata metadata_;
  TensorNames frozen_;
  std::shared_ptr<Spool> spool_;
  int round_ = 0;
  bool has_trained_ = false;
  bool has_warned_of_no_score_ = false;
  std::map<int, Placement> placements_;
};

}  // namespace covey::net
