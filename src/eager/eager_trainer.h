// `engine: torch`: each client is trained by PyTorch itself, in a worker that runs the user's Python. Covey
// still draws the cohorts, shuffles and crops, and combines the updates.
#pragma once

#include "eager/own_workers.h"
#include "eager/tasks.h"
#include "engine/scored_split.h"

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
  std::set<std::string> norms = {};  // the tensors of such layers
  int classes = 0;                   // along its outputs' last axis, if a label is one of them
  int64_t width = 0;                 // of an example's outputs
  bool gives_chances = false;
};

class EagerTrainer final : public Trainer {
 public:
  // `command` starts a worker, and `device` is auto, cpu or cuda. `held` is null unless there is validation.
  // The arguments must outlive the trainer.
  EagerTrainer(const Job& job, const Dataset& dataset, const Clients& clients, const Clients* held,
               Words command, const std::string& device, std::optional<int> parallel);

  // These come first, in this order. In between, the dataset may be fitted to the module. `class_weights` may
  // be empty.
  Module describe();
  void share_data(std::vector<float> class_weights);
  void set_scoring(Scoring scoring) { scoring_ = std::move(scoring); }
  // `own_state` is what the clients of a user's algorithm keep.
  void set_tensors(const std::vector<Parameter>& parameters, const std::vector<TensorInfo>& own_state);
  void set_model(const ModelState& state, TensorRoles roles, int round);

  int parallel() const { return workers_.parallel(); }
  void dismiss() { workers_.scheduler().dismiss(); }

  int client_count() const override { return clients_.count(); }
  std::string client_name(int client) const override { return clients_.name(client); }
  GlobalModel& model() override { return model_.value(); }
  void train(const RoundRequest& request, const std::function<void(Updates&)>& take) override;
  ClientStore* client_store() override { return store_ ? &*store_ : nullptr; }
  Evaluation evaluate() override;
  std::vector<DeviceUsage> usage() override { return workers_.scheduler().usage(); }

 private:
  struct Piece {
    size_t group = 0;
    ExampleGroup examples;
  };

  nlohmann::json shared_details(const SharedExamples& examples);
  nlohmann::json state_of(int client);
  void keep_state(int client, const StoredTensors& state, ClientReport& report);
  std::optional<Score> score(const ScoredSplit& split, const SharedExamples& shared,
                             const Examples& examples);
  nlohmann::json describe_piece(const ScoredSplit& split, const Piece& piece);
  void tally(std::span<const Piece> pieces, StoredTensors reply, const Examples& examples,
             std::vector<Tallies>& tallies) const;

  const Job& job_;
  const Dataset& dataset_;
  const Clients& clients_;
  const Clients* held_;
  ClientRule rule_;
  Scoring scoring_;
  OwnModels own_;
  std::vector<std::string> personal_;
  LocalWork work_;
  std::vector<float> class_weights_;
  std::optional<SharedExamples> train_;
  std::optional<SharedExamples> test_;
  std::optional<HostModel> model_;
  std::optional<ClientStore> store_;
  Descriptor shared_file_ = memory_file("covey-shared");
  Descriptor initial_file_ = memory_file("covey-initial");
  std::optional<StoredTensors> initial_;
  int round_ = 0;
  OwnWorkers workers_;
};

}  // namespace covey::eager
