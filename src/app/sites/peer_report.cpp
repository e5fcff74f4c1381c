#include "app/sites/peer_report.h"

#include "base/log.h"
#include "base/machine.h"

namespace covey {

PeerReport::PeerReport(const Job& job, int classes, std::string name, std::vector<DeviceUsage> devices,
                       const PeerObserver& observer)
    : name_(std::move(name)),
      devices_at_start_(devices),
      devices_(std::move(devices)),
      tell_of_task_(observer.after_task),
      tell_of_round_(observer.run({job, "", classes, [this] { return summary(); }})) {}

void PeerReport::after_task(const net::Task& task, const net::Answer& answer,
                            std::vector<DeviceUsage> devices) {
  const std::lock_guard lock(mutex_);
  devices_ = std::move(devices);
  if (task.kind == net::Task::Kind::Train && answer.report.placement) {
    merge_into(placement_ ? *placement_ : placement_.emplace(), *answer.report.placement);
  }
  tell_of_task_(task, answer);
}

void PeerReport::after_round(const swarm::Entry& entry, const swarm::State& state) {
  const std::lock_guard lock(mutex_);
  progress_ = state.progress;
  if (!first_round_) {
    first_round_ = entry.round;
    watch_.restart();
    if (entry.round > 0) log::note(fmt::format("going on from round {}", entry.round));
    return;
  }
  RoundRecord record;
  record.round = entry.round;
  record.leader = entry.leader;
  record.dropped = state.note.dropped;
  record.train = state.note.train;
  tell_of_round_(record, true);
}

Summary PeerReport::summary() {
  const std::lock_guard lock(mutex_);
  Summary summary;
  summary.progress = progress_;
  summary.parallel = usable_cores();
  if (first_round_ > 0) summary.resumed_from = first_round_;
  summary.set_rates(progress_.round - first_round_.value_or(0), watch_.seconds(), devices_at_start_,
                    devices_);
  if (placement_) summary.clients = {{name_, *placement_}};
  return summary;
}

}  // namespace covey
