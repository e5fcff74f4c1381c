#include "engine/cuda/launch_check.h"

#include <algorithm>

#include "base/signals.h"
#include "base/text.h"
#include "engine/cuda/launch_comparison.h"

namespace covey::cuda {

void LaunchCheck::inspect(const StageRun& run) {
  const Slot& longest = run.slots.front();
  const bool covers_others = std::exchange(last_slots_, run.coverage.slots) != run.coverage.slots;
  const bool is_due =
      run.stage != Stage::Step || longest.step < 2 || longest.step + 1 == longest.steps || covers_others;
  MemoryMirror mirror(gpu_);
  for (std::span<const Launch> left = run.launches; !left.empty();) {
    const auto own = left.first(left.front().role == Launch::Role::LeavesParts ? 2 : 1);
    left = left.subspan(own.size());
    const auto enqueue = [&] {
      for (const Launch& launch : own) gpu_.launcher().enqueue(launch);
    };
    if (!is_due) {
      enqueue();
      continue;
    }
    throw_if_stopped();
    const Launch& launch = own.front();
    const Difference difference =
        compare_launch(launch.instructions, run, gpu_.target().precision, mirror, enqueue);
    const bool is_product =
        !launch.instructions.empty() && std::holds_alternative<MatMul>(launch.instructions.front());
    if (scope_ == Scope::Products && !is_product) continue;
    launches_ += static_cast<int>(own.size());
    largest_difference_ = std::max(largest_difference_, difference.share);
    if (difference.share <= kLaunchTolerance) continue;

    std::vector<std::string> details{
        launch.instructions.empty() ? "" : layers_of(launch.instructions, run.plan), launch.sizes};
    std::erase(details, "");
    throw wrong_results(gpu_,
                        fmt::format("the first launch that differs from the CPU's is {}{}{}: {}",
                                    launch.kernel, own.size() > 1 ? " with " + own.back().kernel : "",
                                    details.empty() ? "" : " (" + join(details, "; ") + ")", difference.text),
                        launch.avoided_by);
  }
}

Error wrong_results(CudaDevice& gpu, const std::string& problem, const std::vector<std::string>& avoided_by) {
  const Target& target = gpu.target();
  std::string ways;
  if (!avoided_by.empty()) {
    ways = fmt::format("add -{} to COVEY_KERNELS, or ", join(avoided_by, " or -"));
  }
  return failure(
      fmt::format("Covey's {} kernels give wrong results on {}: {}", name_of(target.precision),
                  gpu.usage().name, problem),
      fmt::format(
          "{}use {}--device cpu; and please report this with the output of `covey --version` and nvidia-smi",
          ways, target.precision != Precision::Fp32 ? "--set precision=fp32 or " : ""));
}

}  // namespace covey::cuda
