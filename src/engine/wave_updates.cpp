#include "engine/wave_updates.h"

#include <algorithm>

#include "base/error.h"
#include "engine/evaluator.h"
#include "engine/factors.h"

namespace covey {

WaveUpdates::WaveUpdates(Workspace& workspace, DeviceModel& model, Wave& wave, std::vector<Member> members,
                         int judged_per_example)
    : workspace_(workspace),
      model_(model),
      wave_(wave),
      members_(std::move(members)),
      judged_per_example_(judged_per_example) {}

void WaveUpdates::sum_and_step_ahead(const ServerRule& rule) {
  workspace_.combine(share(0, members_.size() - 1));
  model_.step_ahead(rule, workspace_.totals(slot_of(0).run));
  is_summed_ = true;
}

void WaveUpdates::read_reports() {
  for (const Member& member : members_) {
    Slot& slot = wave_.slots[member.slot];
    settle_factor(slot);
    ClientReport& report = reports_.emplace_back();
    report.client = member.client;
    report.examples = member.examples;
    report.steps = workspace_.plan().work.step_count(member.examples);
    // The loss has no noise.
    if (!workspace_.plan().clips_examples) report.train = metrics_of(slot, judged_per_example_);
    if (slot.stray_index) {
      report.fault = fmt::format("its data {}", kStrayIndex);
      report.remedy = kStrayIndexHint;
    } else if (slot.faulty) {
      report.fault = "NaN or infinity in the update";
    }
  }
}

void WaveUpdates::add_to_sum(std::span<const UpdateFactor> factors) {
  if (is_summed_) {
    ensure(std::ranges::equal(
               factors, members_, {}, {},
               [&](const Member& member) { return UpdateFactor{wave_.slots[member.slot].factor}; }),
           "the factors are those that were forecast");
    if (std::ranges::count(factors, UpdateFactor()) == std::ssize(factors)) model_.forget_step_ahead();
  } else {
    model_.reinstate_sum();
    combine(factors, 0, members_.size() - 1);
  }
  for (size_t index = 0; index < members_.size(); ++index) {
    model_.host_state().add_steps(double{factors[index].statistics} *
                                  static_cast<double>(reports_[index].steps));
  }
}

void WaveUpdates::add_to_side_sum(int side, std::span<const UpdateFactor> factors) {
  combine(factors, 0, members_.size() - 1, 1 + side);
}

double WaveUpdates::norm(int index) {
  return workspace_.plan().measures_updates ? slot_of(index).norm : Updates::norm(index);
}

WaveShare WaveUpdates::share(size_t first, size_t last) const {
  WaveShare share{.slots = static_cast<int>(wave_.slots.size()),
                  .run = slot_of(0).run,
                  .first_row = slot_of(0).first,
                  .first_counted = members_[first].slot,
                  .end_counted = members_[last].slot + 1,
                  .sum = model_.first_sum()};
  for (const Member& member : members_) {
    share.rows += static_cast<int>(workspace_.plan().work.row_count(member.examples));
  }
  return share;
}

void WaveUpdates::combine(std::span<const UpdateFactor> factors, size_t first, size_t last, int sum) {
  ensure(factors.size() == members_.size() && !is_summed_, "each update has a factor, and is still there");
  for (size_t index = 0; index < factors.size(); ++index) {
    ensure(!slot_of(index).faulty || factors[index].parameters == 0, "a faulty update is left out");
    slot_of(index).factor = factors[index].parameters;
    slot_of(index).statistic_factor = factors[index].statistics;
  }
  workspace_.update_factors(wave_);
  WaveShare summed = share(first, last);
  summed.sum += sum;
  workspace_.combine(summed);
}

Tensors WaveUpdates::fetch(int index) {
  std::vector<UpdateFactor> factors(members_.size());
  factors.at(index) = {1};
  return model_.isolate([&] { combine(factors, index, index); });
}

}  // namespace covey
