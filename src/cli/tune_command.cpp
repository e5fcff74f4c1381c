#include <algorithm>

#include "app/load_job.h"
#include "app/tuning_store.h"
#include "base/log.h"
#include "base/text.h"
#include "base/units.h"
#include "cli/commands.h"
#include "cli/inspect.h"
#include "engine/cuda/tuner.h"
#include "federation/round.h"

namespace covey {
namespace {

// Uneven clients leave a wave at different steps, so a few rounds meet more sizes of launch than one.
constexpr int kTunedRounds = 3;

std::string text_of(const cuda::KernelChoice& choice) {
  if (choice.parts == 1) return choice.kernel;
  return fmt::format("{}, {} parts{}", choice.kernel, choice.parts, choice.adds_apart ? " added apart" : "");
}

void print_products(const std::vector<cuda::TunedProduct>& products) {
  size_t widest = 5;
  for (const cuda::TunedProduct& product : products) widest = std::max(widest, product.layer.size());
  fmt::print("{:<{}}  {:>7} {:>6} {:>11} {:>9}  {}\n", "layer", widest, "clients", "tried", "untuned us",
             "tuned us", "kernel");
  for (const cuda::TunedProduct& product : products) {
    fmt::print("{:<{}}  {:>7} {:>6} {:>11.1f} {:>9.1f}  {}{}\n", product.layer, widest, product.clients,
               product.candidates, product.usual_seconds * 1e6, product.seconds * 1e6,
               text_of(product.fastest),
               product.fastest == product.usual ? "" : " (was " + text_of(product.usual) + ")");
  }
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

void tune_group(const JobGroup& group, const JobOptions& job_options, std::optional<int> parallel) {
  const OpenDevice opened =
      open_gpu_for("`covey tune` times a GPU's kernels", job_options, *group.jobs.front());
  cuda::CudaDevice& gpu = *opened.gpu();
  gpu.target().tuning.clear();
  cuda::Tuner tuner(gpu);
  DryRun run(group.jobs, parallel);
  log::note("timing each product's kernels");
  time_products(group, run, opened, tuner);
  log::note("checking the fastest against the CPU");
  gpu.target().tuning = tuner.tuning();
  const std::string outcome = check_launches(run, opened, cuda::LaunchCheck::Scope::Products);
  const Path file = keep_tuning(gpu, tuner.tuning());

  for (const std::string& label : group.labels) fmt::print("{}\n", label);
  fmt::print("{}, {}, on {}\n", run.title(), opened.precision, gpu.usage().name);
  print_products(tuner.products());
  fmt::print("{}\nkept in {}\n", outcome, printable(file.string()));
}

}  // namespace

void tune_command(const JobOptions& job_options, const RunOptions& options) {
  std::vector<Variant> variants = load_variants(job_options, options.sweeps);
  require_native(variants.front().job, "`covey tune`");
  for (const JobGroup& group : job_groups(variants)) tune_group(group, job_options, options.parallel);
}

}  // namespace covey
