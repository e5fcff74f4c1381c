#include "workers/scheduler.h"

#include <algorithm>

#include "base/log.h"
#include "base/machine.h"
#include "base/process_tree.h"
#include "base/signals.h"
#include "base/text.h"
#include "base/units.h"

namespace covey::workers {
namespace {

constexpr double kStopSeconds = 30;
constexpr double kFreeingSeconds = 2;
constexpr double kAskSeconds = 0.02;
constexpr int kPollMilliseconds = 50;

// While a first task this long is measured, the other GPUs each take a client too.
constexpr double kMeasureAloneSeconds = 30;

// Each holds four files open, and 1,024 is a usual limit.
constexpr int kMostWarmWorkers = 200;

}  // namespace

Scheduler::Scheduler(const Job& job, ClientFolders& folders, GpuChoice& gpus, int parallel,
                     std::unique_ptr<Launcher> launcher)
    : job_(job),
      folders_(folders),
      gpus_(gpus),
      parallel_(parallel),
      binds_(job.trainer.value().binds_workers()),
      states_(job, folders),
      launcher_(launcher
                    ? std::move(launcher)
                    : std::make_unique<ProgramLauncher>(job, folders, std::max(1, usable_cores() / parallel),
                                                        !gpus.is_left_to_program)) {
  if (!gpus.request) return;
  needs_.emplace(gpus.monitor, *gpus.request, job.trainer->gpu_memory, binds_);
  meter_.emplace(gpus.monitor, *gpus.request);
}

Scheduler::~Scheduler() {
  // All at once, before each is waited for.
  for (const auto& member : members_) member->kill("was stopped");
}

int Scheduler::count(const std::function<bool(const Member&)>& matches) const {
  return static_cast<int>(
      std::ranges::count_if(members_, [&](const auto& member) { return matches(*member); }));
}

int Scheduler::busy() const {
  return count([](const Member& member) { return member.task() != nullptr; });
}

// Scripts that own their loop never leave a GPU, so one that waited to be measured alone would wait for ever.
bool Scheduler::takes_what_is_free() const {
  return job_.scripts_own_loop() && needs_.value().awaits_measure();
}

bool Scheduler::can_serve(const Member& member, const Task& task) const {
  if (job_.scripts_own_loop()) return !member.is_leaving();
  return !member.is_leaving() && (!binds_ || member.client() == task.client) &&
         (!needs_ || meets(member.lease()->claim(), needs_->request_for(task.client)));
}

bool Scheduler::stop_if_awaited(Member& member) {
  if (member.has_worked && job_.scripts_own_loop()) return false;
  const std::optional<int64_t> ticket = needs_ ? member.lease()->first_held_up() : std::nullopt;
  if (!ticket || count([&](const Member& other) { return other.yields_to == ticket; }) > 0) return false;
  member.yields_to = ticket;
  member.stop(false);
  // To the back of the queue, or this run would take its own place again.
  ticket_.reset();
  return true;
}

void Scheduler::assign(Member& member, const Task& task, TaskFiles files) {
  member.placement = needs_ ? Placement{{}, false, 0} : Placement();
  for (const gpu::GpuInfo& gpu : needs_ ? member.lease()->gpus() : std::vector<gpu::GpuInfo>()) {
    member.placement.gpus.push_back(gpu.uuid);
  }
  if (member.lease() != nullptr && member.client() != task.client) {
    member.lease()->rename(lease_label(job_, task.client));
  }
  member.begin(task, std::move(files));
}

void Scheduler::rewind_state(const Task& task) {
  states_.rewind(task, [&] {
    // A bound worker may have read the folder at its start, and would write back what it remembers.
    std::erase_if(members_, [&](const auto& member) {
      if (!binds_ || member->client() != task.client || member->has_gone()) return false;
      if (meter_) meter_->forget(*member->lease());
      return true;
    });
  });
}

void Scheduler::settle_state(int client, int round, const Standing& standing) {
  if (!std::filesystem::exists(folders_.earlier_states(client))) return;
  states_.rewind({.client = client, .round = round + 1, .standing = standing});
}

std::vector<const Worker*> Scheduler::at_work() const {
  std::vector<const Worker*> workers;
  for (const auto& member : members_) {
    if (member->task() != nullptr) workers.push_back(member.get());
  }
  const auto longest = std::ranges::max_element(workers, {}, &Worker::seconds);
  if (longest != workers.end()) std::iter_swap(workers.begin(), longest);
  return workers;
}

void Scheduler::dispatch(std::deque<Task>& queue, const std::function<TaskFiles()>& files) {
  int places = parallel_ - busy();
  // Warm workers first, for whichever task they suit.
  for (size_t index = 0; index < members_.size() && places > 0; ++index) {
    Member& member = *members_[index];
    if (!member.is_idle()) continue;
    const auto task =
        std::ranges::find_if(queue, [&](const Task& other) { return can_serve(member, other); });
    if (task == queue.end() || (member.has_worked && stop_if_awaited(member))) continue;
    states_.save(*task);
    assign(member, *task, files());
    queue.erase(task);
    --places;
  }
  for (; places > 0 && !queue.empty() && make_room_for(queue.front(), static_cast<int>(queue.size()));
       --places) {
    const Task task = queue.front();
    queue.pop_front();
    states_.save(task);
    members_.push_back(std::make_unique<Member>(job_, *launcher_, folders_, task.client, std::move(ticket_)));
    assign(*members_.back(), task, files());
  }
  if (places == 0 || queue.empty()) ticket_.reset();
}

bool Scheduler::make_room_for(const Task& task, int queued) {
  // Its last worker may still be writing to its state folder.
  if (binds_ && count([&](const Member& member) { return member.client() == task.client; }) > 0) {
    stop_an_idle_worker(INT32_MAX, [&](const Member& member) { return member.client() == task.client; });
    return false;
  }
  if (is_host_crowded()) {
    stop_an_idle_worker(1, [](const Member& /*member*/) { return true; });
    ticket_.reset();
    return false;
  }
  if (!needs_) return true;
  const auto is_measured_alone = [](const Member& member) {
    return member.task() != nullptr && member.seconds() < kMeasureAloneSeconds;
  };
  if (needs_->awaits_measure() && busy() == 1 && count(is_measured_alone) == 1) return false;
  return obtain_lease(task, queued);
}

bool Scheduler::is_host_crowded() const {
  if (members_.empty()) return false;
  if (std::ssize(members_) >= std::max(parallel_, kMostWarmWorkers)) return true;
  int64_t largest = 0;
  for (const auto& member : members_) {
    largest = std::max(largest, member->has_connected() ? resident_bytes_of(member->pid()) : 0);
  }
  // Those that are starting have yet to take theirs.
  const int starting = count([](const Member& member) { return !member.has_connected(); });
  return available_memory_bytes() < (starting + 2) * largest;
}

bool Scheduler::obtain_lease(const Task& task, int queued) {
  gpu::Request request = needs_.value().request_for(task.client);
  if (takes_what_is_free()) request.alone = false;
  const bool is_extra = count([&](const Member& member) { return can_serve(member, task); }) > 0;
  if (!ticket_) {
    ticket_ = std::make_unique<gpu::Lease>(gpus_.monitor, request, lease_label(job_, task.client));
    since_waiting_.restart();
  } else if (since_asking_.seconds() < kAskSeconds) {
    return false;
  }
  since_asking_.restart();
  ticket_->ask_for(request, lease_label(job_, task.client), is_extra);
  if (ticket_->try_acquire(takes_what_is_free())) {
    has_told_of_waiting_ = has_told_of_waiting_ && since_waiting_.seconds() < kStopSeconds;
    return true;
  }
  if (!request.alone && !ticket_->could_ever_have(request.bytes) &&
      ticket_->could_ever_have(needs_->least_for(task.client))) {
    needs_->run_alone_from(request.bytes);
  }
  stop_an_idle_worker(queued, [&](const Member& member) {
    return std::ranges::any_of(member.lease()->claim().granted,
                               [&](const std::string& key) { return request.names(key); });
  });
  if (busy() > 0 || count(&Member::is_leaving) > 0) since_waiting_.restart();
  if (since_waiting_.seconds() > 0.2 && !std::exchange(has_told_of_waiting_, true)) {
    log::note(ticket_->reason_to_wait());
  }
  return false;
}

void Scheduler::stop_an_idle_worker(int queued, const std::function<bool(const Member&)>& helps) {
  if (count(&Member::is_leaving) >= queued) return;
  const auto found =
      std::ranges::find_if(members_, [&](const auto& member) { return member->is_idle() && helps(*member); });
  if (found != members_.end()) (*found)->stop(false);
}

// A worker that had to be started must not be late beside the warm ones, nor may it take for ever to start.
double Scheduler::forgiven_seconds(const Member& member) const {
  return std::min(member.starting_seconds(), 1 + 2 * longest_start_);
}

void Scheduler::enforce(const Quorum& quorum) {
  for (const auto& member : members_) {
    if (member->task() == nullptr) continue;
    const bool is_overdue = member->seconds() > job_.round.deadline;
    if (!is_overdue && member->seconds() - forgiven_seconds(*member) <= quorum.grace_limit()) continue;
    member->kill(fmt::format("did not answer within {} (round.{})",
                             format_duration(is_overdue ? job_.round.deadline : quorum.grace_limit()),
                             is_overdue ? "deadline" : "grace"));
  }
}

std::vector<Scheduler::Ended> Scheduler::attend(bool may_wait) {
  std::vector<pollfd> watched;
  for (const auto& member : members_) member->watch(watched);
  poll(watched.data(), watched.size(), may_wait ? kPollMilliseconds : 0);
  const bool samples = meter_ && since_sample_.seconds() >= GpuMeter::kSampleSeconds;
  if (samples) since_sample_.restart();
  std::vector<Ended> ended;
  for (size_t index = 0; index < members_.size(); ++index) {
    Member& member = *members_[index];
    if (std::optional<Attempt> attempt =
            member.attend(std::span(watched).subspan(index * Worker::kWatched))) {
      ended.push_back(conclude(member, std::move(*attempt)));
    } else if (member.task() != nullptr) {
      if (samples) meter_->measure(*member.lease(), GpuMeter::kSampleSeconds / 2, member.placement);
    } else if (member.is_leaving()) {
      if (member.seconds() > kStopSeconds) member.kill("did not stop");
    } else if (samples) {
      stop_if_awaited(member);
    }
    if (meter_ && member.has_gone()) meter_->forget(*member.lease());
  }
  if (samples) meter_->tick();
  std::erase_if(members_, [](const auto& member) {
    return member->has_gone() &&
           (!member->lease() || member->seconds() > kFreeingSeconds || member->lease()->is_memory_back());
  });
  return ended;
}

Scheduler::Ended Scheduler::conclude(Member& member, Attempt attempt) {
  // A worker that was leaving may have been writing its last task's state.
  if (!attempt.reply) attempt.had_retired ? states_.keep(attempt.task) : states_.rewind(attempt.task);
  member.has_worked = attempt.task.kind != Task::Kind::Weights;
  if (attempt.reply) longest_start_ = std::max(longest_start_, member.starting_seconds());
  if (meter_ && attempt.reply) meter_->measure(*member.lease(), 0, member.placement);
  if (!attempt.reply && member.placement.used_gpu == false) member.placement = {member.placement.gpus};
  if (!member.placement.used_gpu && member.placement.peak_memory_bytes == 0) {
    member.placement.peak_memory_bytes.reset();
  }
  const double working_seconds = attempt.seconds - forgiven_seconds(member);
  Ended ended{{std::move(attempt), member.placement}, working_seconds};
  const Outcome& outcome = ended.outcome;
  if (!needs_) return ended;
  if (outcome.reply) {
    learn_from(member, outcome);
  } else if (!outcome.was_killed && tells_of_no_memory(outcome.output)) {
    ended.ran_out_of_memory = true;
    for (const auto& [key, bytes] : member.lease()->claim().outside) ended.others_bytes += bytes;
    ended.gets_more_memory = needs_->give_more(outcome.task.client, member.lease()->claim());
  }
  return ended;
}

void Scheduler::learn_from(Member& member, const Outcome& outcome) {
  const int client = outcome.task.client;
  const std::optional<int64_t> peak = outcome.placement.peak_memory_bytes;
  const bool took_all = takes_what_is_free();
  needs_.value().learn(client, outcome.task.kind == Task::Kind::Train, peak);
  const gpu::Request wanted = needs_->request_for(client);
  const gpu::Request& held = member.lease()->claim().request;
  if (wanted.alone || !peak) return;
  if (!job_.trainer.value().gpu_memory) {
    // Either it had the card in order to be measured, or it has taken the memory already.
    if (held.alone || took_all || *peak > held.bytes) member.lease()->resize(wanted.bytes);
  } else if (*peak > held.bytes + held.bytes / 20 && !std::exchange(has_warned_of_excess_, true)) {
    log::warning(
        fmt::format("client {} took {} of GPU memory, and was admitted for {}; raise trainer.gpu_memory, or "
                    "set it to auto",
                    in_quotes(job_.clients.name(client)), format_bytes(*peak), format_bytes(held.bytes)));
  }
}

void Scheduler::abandon_tasks() {
  ticket_.reset();
  for (const auto& member : members_) {
    if (member->task() != nullptr) member->kill("was stopped");
  }
  std::erase_if(members_, [&](const auto& member) {
    if (meter_ && member->task() != nullptr) meter_->forget(*member->lease());
    return member->task() != nullptr;
  });
}

std::vector<DeviceUsage> Scheduler::usage() const {
  return meter_ ? meter_->usage() : std::vector<DeviceUsage>{{"cpu", processor_name(), std::nullopt}};
}

void Scheduler::dismiss() {
  for (const auto& member : members_) {
    if (member->is_idle()) member->stop(true);
  }
  while (!members_.empty() && stop_signal() == 0) attend();
}

}  // namespace covey::workers
