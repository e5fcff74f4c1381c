#include "app/loopback.h"

#include <algorithm>

#include "app/data_shares.h"
#include "app/executors.h"
#include "app/own_algorithm.h"
#include "app/torch_executor.h"
#include "base/signals.h"
#include "base/text.h"
#include "federation/round.h"
#include "workers/own_loop.h"

namespace covey {
namespace {

LoopbackResult train_first_client(const Job& job, Trainer& trainer) {
  const Stopwatch watch;
  // A user's algorithm gives its clients and its server their first state as a round opens.
  if (job.algorithm.caller) Server(job, trainer, {}, 1).open_round(1);
  ClientReport report;
  trainer.train(request_for_one(job, trainer, 1, 0),
                [&](Updates& updates) { report = updates.reports().front(); });
  if (!report.fault.empty()) {
    throw failure(fmt::format("client {}: {}", in_quotes(trainer.client_name(0)), report.fault),
                  report.remedy.empty() ? lower_learning_rate_hint(job) : report.remedy);
  }
  return {.client = trainer.client_name(0),
          .seconds = watch.seconds(),
          .report = report,
          .gpus = trainer.usage()};
}

LoopbackResult loop_back_natively(Job& job, const std::string& device) {
  NativeExecutor executor;
  executor.open_one_device(device, job);
  RunInputs::Prepared& prepared = executor.add_run(job);
  prepared.options.cohort = 1;
  prepared.options.evaluates = false;
  executor.start();
  executor.trainer().model().restore({starting_weights(job, prepared.model)});
  LoopbackResult result = train_first_client(job, executor.trainer());
  std::erase_if(result.gpus, [](const DeviceUsage& usage) { return usage.kind != "cuda"; });
  result.used_gpu = !result.gpus.empty();
  if (!result.gpus.empty()) result.peak_memory_bytes = result.gpus.front().peak_memory_bytes;
  return result;
}

// Narrows the GPUs that the workers might have had to those of this one.
LoopbackResult placed(LoopbackResult result, const Placement& placement, bool had_no_gpu) {
  std::erase_if(result.gpus, [&](const DeviceUsage& usage) {
    return std::ranges::count(placement.gpus, usage.uuid) == 0;
  });
  result.used_gpu = had_no_gpu ? false : placement.used_gpu;
  result.peak_memory_bytes = placement.peak_memory_bytes.value_or(0);
  return result;
}

LoopbackResult loop_back_in_torch(Job& job, const std::string& device, bool follows_native) {
  catch_stop_signals();
  open_own_algorithm(job);
  TorchExecutor executor(job, load_training_data(job, follows_native), device, 1, follows_native);
  executor.set_model({starting_weights(job, executor.model())});
  const LoopbackResult result = train_first_client(job, executor.trainer());
  const Placement& placement = result.report.placement.value();
  return placed(result, placement, placement.gpus.empty());
}

// Each merge hands the script its own weights back.
LoopbackResult run_own_loop(const Job& job, workers::ClientFolders& folders, workers::GpuChoice& gpus) {
  workers::OwnLoop script(job, folders, gpus);
  const Stopwatch watch;
  const Descriptor file = memory_file("covey-model");
  Placement whole;
  int round = 0;
  while (!script.has_finished() && round < job.rounds) {
    merge_into(whole, script.train(++round, copy_packed(script.latest().stored, file.get())));
  }
  script.finish(round, script.latest().stored);
  return placed(
      {job.clients.name(job.own_index), watch.seconds(), {}, round, script.pool().scheduler().usage()}, whole,
      gpus.gives_none());
}

LoopbackResult loop_back_program(Job& job, const std::string& device) {
  open_data_of_program(job);
  job.trainer.value().retries = 0;
  workers::GpuChoice gpus = workers::choose_gpus(job, device);
  catch_stop_signals();
  const workers::KeptFolder temporary;
  workers::ClientFolders folders(temporary.path() / "clients", job.clients, true);
  if (job.scripts_own_loop()) return run_own_loop(job, folders, gpus);
  ProgramExecutor executor(job, std::move(gpus), std::move(folders), 1);
  executor.trainer.set_model(executor.trainer.starting_model(), 0, true);
  const LoopbackResult result = train_first_client(job, executor.trainer);
  return placed(result, result.report.placement.value(), executor.gpus.gives_none());
}

}  // namespace

LoopbackResult loop_back(Job& job, const std::string& device) {
  if (job.trainer) return loop_back_program(job, device);
  return with_engine_of(
      job, [&] { return loop_back_natively(job, device); },
      [&](bool follows_native) { return loop_back_in_torch(job, device, follows_native); });
}

}  // namespace covey
