// A run of programs, under schedules of faults in its workers and in itself.
#include <gtest/gtest.h>

#include "protocol/fakes/fake_workers.h"
#include "protocol/seeds.h"
#include "workers/worker_trainer.h"

namespace covey::testing {
namespace {

Conduct scheduled_conduct(Schedule& schedule, const std::string& kind, int client, int round) {
  const std::string what = fmt::format("client {}'s {} of round {}", client, kind, round);
  Conduct conduct{random_seconds(0.01, 0.2)};
  // A task has few steps beside a call over the network, so each counts for several.
  for (int part = 0; part < 4; ++part) {
    const Schedule::Fate fate = schedule.step(what);
    conduct.seconds += fate.delay;
    if (fate.fails)
      conduct.end = own_random().below(4) == 0 ? Conduct::End::SendsNonsense : Conduct::End::Crashes;
    if (fate.hangs) conduct.end = Conduct::End::Hangs;
  }
  if (conduct.end == Conduct::End::Answers && own_random().below(8) == 0)
    conduct.end = Conduct::End::AnswersAndExits;
  return conduct;
}

// In the variant, each worker serves one client, and remembers its state.
Result run_workers(Schedule& schedule, const Scenario& scenario) {
  const Job job =
      toy_job(JobRole::Simulation, scenario.clients,
              scenario.round_keys(20) + fmt::format("trainer: {{command: [toy, '{}'], retries: 1}}",
                                                    scenario.is_variant ? "{client}" : "any"));
  ToyCheckpoints checkpoints;
  std::atomic<bool> has_finished = false;
  std::atomic<int> failed_runs = 0;
  const auto run = [&](const Path& folder) {
    workers::ClientFolders folders(folder, job.clients, false);
    workers::GpuChoice no_gpus;
    const int parallel = 1 + static_cast<int>(own_random().below(scenario.clients));
    workers::WorkerTrainer trainer(
        job, folders, no_gpus, parallel,
        std::make_unique<FakeLauncher>(std::bind_front(scheduled_conduct, std::ref(schedule)),
                                       scenario.is_variant, scenario.only));
    try {
      const ToyCheckpoints::Saved start{trainer.starting_model()};
      const ToyCheckpoints::Saved saved = checkpoints.latest().value_or(start);
      trainer.set_model(saved.state, saved.round(), false);
      checkpoints.train(job, trainer, saved);
    } catch (const Error& error) {
      // A lost quorum ends the run, which is then resumed.
      if (error.hint().find("fix the program") == std::string::npos) throw;
      remark(error.what());
      ++failed_runs;
      return;
    }
    trainer.dismiss();
    if (!own_process()->is_dead()) has_finished = true;
  };
  schedule.run({{"run", run, [&] { return !has_finished; }}});

  schedule.require(failed_runs <= schedule.faults(), "no run fails without a fault");
  const ToyCheckpoints::Saved last = checkpoints.latest().value();
  const workers::ClientFolders folders(schedule.folder_of(0), job.clients, false);
  for (int client = 0; client < scenario.clients; ++client) {
    int64_t rounds = 0;
    for (const auto& clients : last.counted) rounds += std::ranges::count(clients, job.clients.name(client));
    schedule.require(rounds_remembered(folders.state_dir(client)) == rounds,
                     "a client's state has just the rounds that counted it");
  }
  return {bytes_of(last.state.weights), last.counted};
}

TEST(Schedules, Workers) {
  expect_same_model_under_faults(run_workers);
}

}  // namespace
}  // namespace covey::testing
