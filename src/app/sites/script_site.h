// A peer whose trainer is a script for Swarm Learning.
#pragma once

#include "app/sites/update_encoder.h"
#include "net/client/site_trainer.h"
#include "workers/own_loop.h"

namespace covey {

class ScriptSite final : public net::SiteTrainer {
 public:
  // Returns once the script has begun its training.
  ScriptSite(Job job, const SiteFile& site, const Path& folder);

  const workers::SwarmSettings& wishes() const { return wishes_; }

  net::SiteFacts facts() override { return {script_.pool().scheduler().usage()}; }
  net::Answer perform(const net::Task& task, const StoredTensors& model) override;
  bool may_try_again() const override { return false; }
  void idle() override { script_.pool().scheduler().attend(false); }
  void dismiss(int round, const StoredTensors& model) override { script_.finish(round, model); }

 private:
  Job job_;
  UpdateEncoder encoder_;
  workers::GpuChoice gpus_;
  workers::ClientFolders folders_;
  workers::OwnLoop script_;
  workers::SwarmSettings wishes_;
  bool has_trained_ = false;
  bool has_warned_of_gpu_ = false;
};

}  // namespace covey
