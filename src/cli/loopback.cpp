#include "cli/loopback.h"

#include "app/open_device.h"
#include "app/run_inputs.h"
#include "base/random.h"
#include "base/signals.h"
#include "base/text.h"
#include "base/units.h"
#include "cli/metric_warnings.h"
#include "cli/results.h"
#include "engine/native_trainer.h"
#include "federation/round.h"
#include "workers/own_loop.h"
#include "workers/worker_trainer.h"

namespace covey {
namespace {

ClientReport train_first_client(const Job& job, Trainer& trainer) {
  const Stopwatch watch;
  ClientReport report;
  trainer.train({{client_task(job, trainer, 1, 0)}, job.local.in_round(1), 1},
                [&](Updates& updates) { report = updates.reports().front(); });
  const std::string name = in_quotes(trainer.client_name(0));
  if (!report.fault.empty()) {
    throw failure(fmt::format("client {}: {}", name, report.fault),
                  report.remedy.empty() ? lower_learning_rate_hint(job) : report.remedy);
  }
  MetricWarnings().check("client " + name, report.train);
  const std::string metrics = metrics_text(report.train);
  fmt::print("loopback: client {} trained on {} in {}{}\n", name, format_count(report.examples, "example"),
             format_duration(watch.seconds()), metrics.empty() ? "" : " (" + metrics + ")");
  return report;
}

void print_gpu_use(const std::vector<DeviceUsage>& held, std::optional<bool> was_used, int64_t peak_bytes) {
  std::vector<std::string> names(held.size());
  std::ranges::transform(held, names.begin(), [](const DeviceUsage& gpu) {
    return fmt::format("{} ({})", gpu.name, gpu.uuid.value_or(""));
  });
  const std::string gpus = printable(join(names));
  if (held.empty()) {
    fmt::print("GPU used: {}\n",
               was_used ? "no; it was given none" : "unknown; Covey cannot see this machine's GPUs");
  } else if (!was_used) {
    fmt::print("GPU used: unknown; it held {}, whose driver does not say which processes use it\n", gpus);
  } else if (*was_used) {
    fmt::print("GPU used: yes; {}{}\n", gpus,
               peak_bytes > 0 ? ", with a peak of " + format_bytes(peak_bytes) : "");
  } else {
    fmt::print("GPU used: no; it held {} and never used it\n", gpus);
  }
}

void loop_back_natively(Job& job, const std::string& device) {
  const OpenDevice opened = open_device(device, job);
  RunInputs inputs;
  RunInputs::Prepared prepared = inputs.prepare(job);
  prepared.options.cohort = 1;
  prepared.options.evaluates = false;
  NativeTrainer trainer(opened.make_engine(inputs.graph(), inputs.dataset(), {prepared.options}), 0);
  trainer.model().restore({starting_weights(job, prepared.model)});
  train_first_client(job, trainer);
  std::vector<DeviceUsage> gpus = trainer.usage();
  std::erase_if(gpus, [](const DeviceUsage& usage) { return usage.kind != "cuda"; });
  print_gpu_use(gpus, !gpus.empty(), gpus.empty() ? 0 : gpus.front().peak_memory_bytes);
}

// Each merge hands the script its own weights back.
Placement run_own_loop(const Job& job, workers::OwnLoop& script) {
  const Stopwatch watch;
  const Descriptor file = memory_file("covey-model");
  Placement whole;
  int round = 0;
  while (!script.has_finished() && round < job.rounds) {
    merge_into(whole, script.train(++round, copy_packed(script.latest().stored, file.get())));
  }
  script.finish(round, script.latest().stored);
  fmt::print("loopback: client {} trained for {} in {}\n", in_quotes(job.clients.name(job.own_index)),
             format_count(round, "round"), format_duration(watch.seconds()));
  return whole;
}

void loop_back_with_worker(Job& job, const std::string& device) {
  job.trainer.value().retries = 0;
  workers::GpuChoice gpus = workers::choose_gpus(job, device);
  catch_stop_signals();
  const workers::KeptFolder temporary;
  workers::ClientFolders folders(temporary.path() / "clients", job.clients, true);
  Placement placement;
  std::vector<DeviceUsage> held;
  if (job.scripts_own_loop()) {
    workers::OwnLoop script(job, folders, gpus);
    placement = run_own_loop(job, script);
    held = script.pool().scheduler().usage();
  } else {
    workers::WorkerTrainer trainer(job, folders, gpus, 1);
    trainer.set_model(trainer.starting_model(), 0, true);
    placement = train_first_client(job, trainer).placement.value();
    held = trainer.usage();
  }
  std::erase_if(
      held, [&](const DeviceUsage& usage) { return std::ranges::count(placement.gpus, usage.uuid) == 0; });
  print_gpu_use(held, gpus.request || gpus.is_left_to_program ? placement.used_gpu : false,
                placement.peak_memory_bytes.value_or(0));
}

}  // namespace

void loopback(Job& job, const std::string& device) {
  (job.trainer ? loop_back_with_worker : loop_back_natively)(job, device);
}

}  // namespace covey
