#include "app/inspect.h"

#include <algorithm>

#include "app/open_device.h"
#include "app/tuning_store.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/units.h"
#include "engine/cpu/cpu_device.h"
#include "engine/cuda/counting_device.h"
#include "engine/cuda/launch_check.h"
#include "federation/round.h"

namespace covey {
namespace {

// An H100. Another card changes the waves and how long sums are cut, and not the arithmetic.
constexpr int64_t kCardBytes = kMiB * 78 * 1024;

// Uneven clients leave a wave at different steps, so a few rounds meet more sizes of launch than one.
constexpr int kTunedRounds = 3;

// Each line's median over the repeats that fit in about a second. The first meets cold caches, so it counts
// only if it is too long for that to matter.
WorkTable time_repeatedly(WorkLog& log, const std::function<int64_t()>& work) {
  constexpr size_t kMostRepeats = 15;
  std::vector<WorkTable> repeats;
  for (const Stopwatch watch; repeats.empty() || (watch.seconds() < 1.5 && repeats.size() <= kMostRepeats);) {
    repeats.push_back({work(), log.take()});
  }
  if (repeats.size() > 1) repeats.erase(repeats.begin());
  WorkTable table = repeats.back();
  // A private run's cohort, and so its launches, can differ from one to the next.
  std::erase_if(repeats, [&](const WorkTable& other) {
    return other.examples != table.examples || other.lines.size() != table.lines.size();
  });
  for (size_t line = 0; line < table.lines.size(); ++line) {
    const auto middle = repeats.begin() + std::ssize(repeats) / 2;
    std::ranges::nth_element(repeats, middle, {},
                             [&](const WorkTable& each) { return each.lines[line].work.seconds; });
    table.lines[line].work.seconds = middle->lines[line].work.seconds;
  }
  return table;
}

DryRun::MakeEngine engines_on(const OpenDevice& opened) {
  return std::bind_front(&OpenDevice::make_engine, &opened);
}

OpenDevice open_gpu_for(const std::string& why, const std::string& device, const Job& job) {
  std::vector<gpu::GpuInfo> gpus = usable_gpus(device == "auto" ? "cuda" : device, job);
  if (gpus.empty())
    throw bad_input(why + ", and --device is cpu", "run it where there is a GPU, without --device cpu");
  return open_one_of(std::move(gpus), job);
}

// Takes round 1 and an evaluation through the check.
CheckReport check_launches(const JobGroup& group, DryRun& run, const OpenDevice& opened,
                           cuda::LaunchCheck::Scope scope) {
  const auto check = std::make_shared<cuda::LaunchCheck>(*opened.gpu(), scope);
  opened.gpu()->inspect_with([check](const cuda::StageRun& stage) { check->inspect(stage); });
  run.start(engines_on(opened));
  run.restore_weights();
  run.train(1);
  run.evaluate();
  return {group.labels,
          fmt::format("{}, {}, on {}", run.title(), opened.precision, opened.device->usage().name),
          fmt::format("{} launches match the CPU's: the largest difference is {:.2g} of an array's size, and "
                      "{:g} is allowed",
                      check->launches(), check->largest_difference(), cuda::kLaunchTolerance)};
}

void time_products(const JobGroup& group, DryRun& run, const OpenDevice& opened, cuda::Tuner& tuner) {
  opened.gpu()->inspect_with([&](const cuda::StageRun& stage) { tuner.inspect(stage); });
  run.start(engines_on(opened));
  run.restore_weights();
  std::vector<double> rates;
  for (Job* job : group.jobs) rates.push_back(std::exchange(job->local.lr, 0));
  for (int round = 1; round <= std::min(kTunedRounds, run.job().rounds); ++round) {
    try {
      run.train(round);
    } catch (const Divergence&) {
      // A product that adds to its output can overflow when it is repeated. The times still hold.
    }
  }
  run.evaluate();
  for (size_t index = 0; index < rates.size(); ++index) group.jobs[index]->local.lr = rates[index];
}

}  // namespace

WorkReport explain(const JobGroup& group, std::optional<int> parallel) {
  const Precision precision = precision_named(group.jobs.front()->precision, Precision::Tf32);
  const cuda::Target target = cuda::h100_target(precision, chosen_switches());
  WorkLog log;
  cuda::CountingDevice device(kCardBytes, target, log);
  DryRun run(group.jobs, parallel);
  run.start([&](const Graph& graph, const Dataset& dataset, const std::vector<EngineOptions>& options) {
    return std::make_shared<Engine>(device, graph, dataset, options);
  });
  return {run.title(),
          group.labels,
          fmt::format("a GPU of {} multiprocessors and {}", target.multiprocessors, format_bytes(kCardBytes)),
          name_of(precision),
          device.usage().peak_memory_bytes,
          run.engine().wave_size(),
          std::nullopt,
          {run.train(1), log.take()},
          {run.evaluate(), log.take()}};
}

WorkReport profile(const JobGroup& group, const std::string& device, std::optional<int> parallel) {
  WorkLog log;
  const OpenDevice opened = open_device(device, *group.jobs.front());
  std::optional<PeakRates> rates;
  if (opened.gpu() != nullptr) rates = measure_peak_rates(*opened.gpu());
  opened.device->log_work(log);
  DryRun run(group.jobs, parallel);
  run.start(engines_on(opened));
  WorkReport report{
      run.title(), group.labels, opened.device->usage().name, opened.precision, 0, run.engine().wave_size()};
  report.round = time_repeatedly(log, [&] {
    run.restore_weights();
    return run.train(1);
  });
  report.evaluation = time_repeatedly(log, [&] { return run.evaluate(); });
  report.rates = rates ? *rates : cpu::measure_peak_rates(run.engine().threads());
  return report;
}

CheckReport check_on_gpu(const JobGroup& group, const std::string& device, std::optional<int> parallel) {
  const OpenDevice opened = open_gpu_for("--check compares a GPU with the CPU", device, *group.jobs.front());
  DryRun run(group.jobs, parallel);
  return check_launches(group, run, opened, cuda::LaunchCheck::Scope::Everything);
}

TuningReport tune(const JobGroup& group, const std::string& device, std::optional<int> parallel) {
  const OpenDevice opened = open_gpu_for("`covey tune` times a GPU's kernels", device, *group.jobs.front());
  cuda::CudaDevice& gpu = *opened.gpu();
  gpu.target().tuning.clear();
  cuda::Tuner tuner(gpu);
  DryRun run(group.jobs, parallel);
  log::note("timing each product's kernels");
  time_products(group, run, opened, tuner);
  log::note("checking the fastest against the CPU");
  gpu.target().tuning = tuner.tuning();
  const CheckReport check = check_launches(group, run, opened, cuda::LaunchCheck::Scope::Products);
  return {check, tuner.products(), keep_tuning(gpu, tuner.tuning())};
}

}  // namespace covey
