// A site's life: get ready for the server's job, do its tasks, and keep its final model.
#pragma once

#include "net/client/site_trainer.h"
#include "net/client/uplink.h"

namespace covey::net {

struct SiteHooks {
  // `graph` is a file with the job's exported model, or empty. All of these throw a Misfit if the site will
  // not take part. The first may be empty, and returns what says whether the job may run yet.
  std::function<std::function<bool()>(const Plan&, const Path& graph)> receive;
  std::function<std::unique_ptr<SiteTrainer>(const Plan&, const Path& graph)> prepare;

  std::function<void(const Plan&, const Task&, const Tensors& model)> keep_final_model;
};

// Returns when the job has ended. It outlasts failed tasks, lost connections and a server that restarts.
void serve_job(Uplink& uplink, const SiteHooks& hooks);

}  // namespace covey::net
