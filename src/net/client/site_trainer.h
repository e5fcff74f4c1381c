// What a site trains with.
#pragma once

#include "net/terms.h"

namespace covey::net {

class SiteTrainer {
 public:
  virtual ~SiteTrainer() = default;

  virtual SiteFacts facts() = 0;

  // Throws a Misfit if the model is not this trainer's, and any other Error if the task fails or is
  // interrupted. The answer's tensors stay good until the next call.
  virtual Answer perform(const Task& task, const StoredTensors& model) = 0;

  // What it has found out about a model that it imported.
  virtual Metadata own_metadata() const { return {}; }

  // Whether a task that has failed is worth another try.
  virtual bool may_try_again() const { return true; }

  // Called often between tasks.
  virtual void idle() {}

  // After the last round, of which a program's state must be undone if it was not counted.
  virtual void settle(int /*round*/, const Standing& /*standing*/) {}

  // The job is over.
  virtual void dismiss(int /*round*/, const StoredTensors& /*final_model*/) {}
};

}  // namespace covey::net
