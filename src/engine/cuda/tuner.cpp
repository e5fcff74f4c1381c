#include "engine/cuda/tuner.h"

#include <algorithm>

#include "base/signals.h"

namespace covey::cuda {
namespace {

// A smaller gain may be the clock's noise.
constexpr double kLeastGain = 0.98;

// The estimate is trusted only to leave out a kernel's hopeless ways of cutting its sum.
std::vector<ProductLaunch> worth_timing(std::vector<ProductLaunch> launches) {
  std::map<const ProductKernel*, double> best;
  for (const ProductLaunch& launch : launches) {
    double& cycles = best.try_emplace(launch.kernel, launch.cycles).first->second;
    cycles = std::min(cycles, launch.cycles);
  }
  std::erase_if(launches,
                [&](const ProductLaunch& launch) { return launch.cycles > 2.5 * best.at(launch.kernel); });
  return launches;
}

}  // namespace

Tuner::Tuner(CudaDevice& gpu) : gpu_(gpu), target_(gpu.target()) {
  target_.tuning.clear();
}

void Tuner::inspect(const StageRun& run) {
  // Halfway through a client's steps, a factored layer's products are of their usual size.
  const bool is_due = run.stage != Stage::Step || run.slots.back().step >= run.slots.back().steps / 2;
  auto next = run.launches.begin();
  for (const LaunchGroup& group : launch_groups(run.program, run.plan.batch, target_.switches)) {
    for (const Product& product : is_due ? products_of(group) : std::vector<Product>()) {
      tune(product, group, run);
      // Sums that ride with a product have no launch of their own.
      if (choose_launch(product, run.coverage, target_).arguments.sums.space != Space::None) break;
    }
    // So that the next group is timed on its real inputs.
    for (; next != run.launches.end() && !next->instructions.empty() &&
           next->instructions.data() <= &group.instructions.back();
         ++next) {
      gpu_.launcher().enqueue(*next);
    }
  }
  for (; next != run.launches.end(); ++next) gpu_.launcher().enqueue(*next);
}

// The whole group is timed, since a product's kernel decides whether it can share a launch.
void Tuner::tune(const Product& product, const LaunchGroup& group, const StageRun& run) {
  const std::string signature = signature_of(product.op, run.coverage, target_.precision);
  if (target_.tuning[signature].contains(run.coverage.slots)) return;
  const KernelChoice usual = choose_launch(product, run.coverage, target_).choice();
  KernelChoice& kept = target_.tuning[signature][run.coverage.slots];
  const auto time = [&](const KernelChoice& choice) {
    throw_if_stopped();
    kept = choice;
    return gpu_.launcher().time_repeats(plan_launches(group.instructions, run.coverage, target_));
  };
  TunedProduct tuned{layers_of(group.instructions, run.plan),
                     signature,
                     run.coverage.slots,
                     0,
                     usual,
                     usual,
                     time(usual),
                     HUGE_VAL};
  for (const ProductLaunch& candidate : worth_timing(candidate_launches(product, run.coverage, target_))) {
    ++tuned.candidates;
    if (const double seconds = time(candidate.choice()); seconds < tuned.seconds) {
      tuned.fastest = candidate.choice();
      tuned.seconds = seconds;
    }
  }
  // Both again: the first may have met cold caches, and the least of many is partly luck.
  tuned.usual_seconds = std::min(tuned.usual_seconds, time(usual));
  tuned.seconds = time(tuned.fastest);
  if (tuned.fastest == usual || tuned.seconds > kLeastGain * tuned.usual_seconds) {
    tuned.fastest = usual;
    tuned.seconds = tuned.usual_seconds;
  }
  kept = tuned.fastest;
  products_.push_back(std::move(tuned));
}

}  // namespace covey::cuda
