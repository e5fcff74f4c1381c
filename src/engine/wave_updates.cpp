#include "engine/wave_updates.h"

#include <bit>
#include <cfloat>
#include <cmath>

#include "base/error.h"

namespace covey {

WaveUpdates::WaveUpdates(Workspace& workspace, DeviceModel& model, Wave& wave,
                         std::span<const ClientTask> tasks, const Clients& clients,
                         const StepWeights& step_weights, int judged_per_example)
    : workspace_(workspace), model_(model), wave_(wave), step_weights_(step_weights) {
  for (size_t index = 0; index < tasks.size(); ++index) {
    Slot& slot = wave.slots[index];
    slot.faulty = slot.stray_index || !is_finite(slot);
    ClientReport& report = reports_.emplace_back();
    report.client = tasks[index].client;
    report.examples = clients.size(report.client);
    report.train = {slot.loss_sum, slot.correct, slot.seen, int64_t{slot.seen} * judged_per_example};
    if (slot.stray_index) {
      report.fault = fmt::format("its data {}", kStrayIndex);
      report.remedy = kStrayIndexHint;
    } else if (slot.faulty) {
      report.fault = "NaN or infinity in the update";
    }
  }
}

bool WaveUpdates::is_finite(const Slot& slot) const {
  const auto peak = [&](FindPeak::Peak which) { return double{std::bit_cast<float>(slot.peaks[which])}; };
  // A factored layer's update is never formed, so it counts as finite only if it could not overflow.
  const double factored_bound =
      peak(FindPeak::kKeptInput) * peak(FindPeak::kKeptGradient) * step_weights_.largest_age * slot.seen;
  return std::isfinite(peak(FindPeak::kUpdate)) && factored_bound <= FLT_MAX && std::isfinite(decay(slot)) &&
         std::isfinite(slot.loss_sum);
}

float WaveUpdates::decay(const Slot& slot) const {
  return step_weights_.decay.empty() ? 0 : step_weights_.decay[slot.steps];
}

void WaveUpdates::add_to_sum(std::span<const float> factors) {
  model_.reinstate_sum();
  combine(factors, 0, static_cast<int>(factors.size()));
  for (const Slot& slot : wave_.slots) model_.host_state().add_steps(double{slot.factor} * slot.steps);
}

double WaveUpdates::norm(int index) {
  return workspace_.plan().measures_updates ? wave_.slots.at(index).norm : Updates::norm(index);
}

void WaveUpdates::combine(std::span<const float> factors, int first, int end) {
  ensure(factors.size() == wave_.slots.size(), "each update has a factor");
  double total_decay = 0;
  for (size_t index = 0; index < factors.size(); ++index) {
    Slot& slot = wave_.slots[index];
    ensure(!slot.faulty || factors[index] == 0, "a faulty update is left out");
    slot.factor = factors[index];
    if (!slot.faulty) total_decay += double{slot.factor} * decay(slot);
  }
  workspace_.combine(wave_, static_cast<float>(total_decay), first, end);
}

Tensors WaveUpdates::fetch(int index) {
  std::vector<float> factors(wave_.slots.size());
  factors.at(index) = 1;
  return model_.isolate([&] { combine(factors, index, index + 1); });
}

}  // namespace covey
