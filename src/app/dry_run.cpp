#include "app/dry_run.h"

#include "base/text.h"
#include "base/units.h"
#include "federation/round.h"

namespace covey {

DryRun::DryRun(std::vector<Job*> jobs, std::optional<int> parallel) : jobs_(std::move(jobs)) {
  for (Job* job : jobs_) {
    if (job->engine == "torch") {
      throw job->error("engine", "torch has no plan to explain, profile, check or tune",
                       "remove it, or try one client with `covey run JOB --loopback`");
    }
    const RunInputs::Prepared prepared = inputs_.prepare(*job);
    models_.push_back(&prepared.model);
    options_.push_back(prepared.options);
  }
  options_.front().parallel = parallel;
}

void DryRun::start(const MakeEngine& make_engine) {
  engine_.reset();
  engine_ = make_engine(inputs_.graph(), inputs_.dataset(), options_);
}

void DryRun::restore_weights() {
  for (int run = 0; run < std::ssize(jobs_); ++run)
    engine_->model(run).restore({starting_weights(*jobs_[run], *models_[run])});
}

int64_t DryRun::train(int round) {
  std::deque<NativeTrainer> trainers;
  std::deque<Server> servers;
  std::deque<Round> rounds;
  std::vector<Assignment> assignments;
  for (const Job* job : jobs_) {
    Trainer& trainer = trainers.emplace_back(engine_, static_cast<int>(trainers.size()));
    ServerSetup setup;
    if (job->privacy) setup.privacy = set_up_privacy(*job, trainer);
    Server& server = servers.emplace_back(*job, trainer, setup, 1);
    // No other round is to be started.
    assignments.emplace_back(rounds.emplace_back(*job, trainer, server, round).assignment()).forecast =
        nullptr;
  }
  trainers.front().train_together(assignments);
  int64_t examples = 0;
  for (Round& each : rounds) examples += each.finish().examples;
  return examples;
}

int64_t DryRun::evaluate() {
  if (engine_->split(0, ScoredPart::Test) == nullptr) return 0;
  engine_->tally(0, ScoredPart::Test);
  return inputs_.dataset().test.count();
}

std::string DryRun::title() const {
  return fmt::format("{}: {} ({}){}", printable(job().name), printable(job().model.name),
                     format_count(inputs_.graph().parameter_count(), "weight"),
                     jobs_.size() > 1 ? fmt::format(", {} runs together", jobs_.size()) : "");
}

std::vector<JobGroup> job_groups(std::vector<Variant>& variants) {
  std::vector<JobGroup> groups;
  for (const std::vector<size_t>& members : group_variants(variants)) {
    JobGroup& group = groups.emplace_back();
    for (const size_t index : members) {
      group.jobs.push_back(&variants[index].job);
      if (!variants[index].label.empty()) group.labels.push_back(variants[index].label);
    }
  }
  return groups;
}

}  // namespace covey
