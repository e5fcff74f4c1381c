// All that leaves a site passes here: it is checked against the site's policy, masked, and logged.
#pragma once

#include "net/client/site_trainer.h"
#include "net/gate/gate.h"

namespace covey::net {

// A job that a gate has admitted.
struct AdmittedJob {
  std::string id;
  Plan plan;
  Job job;                            // as the site has it
  std::optional<double> weight = {};  // of a swarm's peer

  // What every site of a masked sum must have alike. Peers learn these two only on joining.
  struct Common {
    std::string run;
    std::string digest;
  };
  std::function<Common()> common = {};  // by default, the plan's run and the id

  // With the answer as the trainer gave it, most of which may never leave.
  std::function<void(const Task&, const Answer&)> after_task = {};
};

// The gate must outlive the result.
std::unique_ptr<SiteTrainer> behind_gate(std::unique_ptr<SiteTrainer> trainer, Gate& gate, AdmittedJob job);

}  // namespace covey::net
