#include "engine/wave_updates.h"

#include <bit>
#include <cfloat>
#include <cmath>

#include "base/error.h"

namespace covey {

WaveUpdates::WaveUpdates(Workspace& workspace, DeviceModel& model, Wave& wave, std::vector<Member> members,
                         const StepWeights& step_weights, int judged_per_example)
    : workspace_(workspace),
      model_(model),
      wave_(wave),
      members_(std::move(members)),
      step_weights_(step_weights) {
  for (const Member& member : members_) {
    Slot& slot = wave.slots[member.slot];
    slot.faulty = slot.stray_index || !is_finite(slot);
    ClientReport& report = reports_.emplace_back();
    report.client = member.client;
    report.examples = member.examples;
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
  combine(factors, 0, members_.size() - 1);
  for (size_t index = 0; index < members_.size(); ++index) {
    model_.host_state().add_steps(double{factors[index]} * slot_of(index).steps);
  }
}

double WaveUpdates::norm(int index) {
  return workspace_.plan().measures_updates ? slot_of(index).norm : Updates::norm(index);
}

void WaveUpdates::combine(std::span<const float> factors, size_t first, size_t last) {
  ensure(factors.size() == members_.size(), "each update has a factor");
  for (Slot& slot : wave_.slots) slot.factor = 0;
  WaveTotals totals{.slots = static_cast<int>(wave_.slots.size()),
                    .run = slot_of(0).run,
                    .first_row = slot_of(0).first,
                    .first_counted = members_[first].slot,
                    .end_counted = members_[last].slot + 1};
  double total_decay = 0;
  for (size_t index = 0; index < factors.size(); ++index) {
    Slot& slot = slot_of(index);
    ensure(!slot.faulty || factors[index] == 0, "a faulty update is left out");
    slot.factor = factors[index];
    totals.rows += static_cast<int>(workspace_.plan().work.row_count(members_[index].examples));
    if (!slot.faulty) total_decay += double{slot.factor} * decay(slot);
  }
  totals.decay = static_cast<float>(total_decay);
  workspace_.combine(wave_, totals);
}

Tensors WaveUpdates::fetch(int index) {
  std::vector<float> factors(members_.size());
  factors.at(index) = 1;
  return model_.isolate([&] { combine(factors, index, index); });
}

}  // namespace covey
