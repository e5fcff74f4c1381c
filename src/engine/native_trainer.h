// One run of an engine, as the round loop or a site sees it.
#pragma once

#include <memory>

#include "base/descriptor.h"
#include "engine/engine.h"
#include "federation/local_trainer.h"

namespace covey {

class NativeTrainer : public LocalTrainer {
 public:
  NativeTrainer(std::shared_ptr<Engine> engine, int run) : engine_(std::move(engine)), run_(run) {}

  // With an engine of its own.
  NativeTrainer(Device& device, const Graph& graph, const Dataset& dataset, const EngineOptions& options)
      : NativeTrainer(std::make_shared<Engine>(device, graph, dataset, std::vector{options}), 0) {}

  int parallel() const { return engine_->parallel(); }
  int wave_size() const { return engine_->wave_size(); }

  int client_count() const override { return engine_->clients(run_).count(); }
  std::string client_name(int client) const override { return engine_->clients(run_).name(client); }
  GlobalModel& model() override { return engine_->model(run_); }
  void train(const RoundRequest& request, const std::function<void(Updates&)>& take) override;
  void train_together(std::span<const Assignment> assignments) override;
  bool runs_ahead() const override { return engine_->runs_ahead(); }
  bool is_ahead() const override { return engine_->is_ahead(); }
  ClientStore* client_store() override { return engine_->client_store(run_); }
  Evaluation evaluate() override;
  std::vector<DeviceUsage> usage() override { return {engine_->usage()}; }
  ClientReply train_client(const RoundRequest& request, const StoredTensors& global,
                           const Standing& standing) override;
  ClientEvaluation score_client(int client, int round, const StoredTensors& global,
                                const Standing& standing) override;

 protected:
  Engine& engine() const { return *engine_; }
  int run() const { return run_; }

 private:
  virtual void carry_out(std::span<const Engine::Order> orders) { engine_->train(orders); }
  virtual std::vector<Tallies> tally(ScoredPart part) { return engine_->tally(run_, part); }
  void take_global(const StoredTensors& global);

  std::shared_ptr<Engine> engine_;
  int run_;
  Descriptor reply_file_;  // made when first needed, since a sweep may have hundreds of trainers
};

// Scores weights on the dataset's test examples, with no room made for training.
Score score_weights(Device& device, const Graph& graph, const Dataset& dataset, const Tensors& weights,
                    const Scoring& scoring = {});

}  // namespace covey
