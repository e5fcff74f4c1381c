#include "protocol/fakes/schedule.h"

#include <algorithm>
#include <cmath>

namespace covey::testing {
namespace {

constexpr double kLongestSchedule = 900;
constexpr auto kUnordered = std::memory_order_relaxed;  // or ThreadSanitizer would see the threads meet here

// From a blink to beyond every lease, grace and heartbeat of the tests' jobs.
double random_outage() {
  return random_seconds(0.01, std::array{0.3, 3.0, 12.0}.at(own_random().below(3)));
}

}  // namespace

double random_seconds(double least, double most) {
  return least + own_random().below(1 + std::lround(1000 * (most - least))) / 1000.0;
}

std::chrono::steady_clock::time_point as_instant(double seconds) {
  return std::chrono::steady_clock::time_point(
      std::chrono::nanoseconds(std::llround(1e9 * std::min(seconds, 1e6))));
}

Path Schedule::folder_of(int machine) const {
  return root_.path() / fmt::format("{}.{}", machine, crashes_.at(machine).load(kUnordered));
}

Schedule::Life& Schedule::start(const Machine& machine, int index, int number) {
  Life& life = lives_.emplace_back();
  life.process.name = fmt::format("{}#{}", machine.name, number);
  life.process.machine = index;
  life.process.on_sync = [this] { sleep_for(step("a sync of the disk").delay); };
  life.thread = std::jthread([this, &life, &machine, folder = folder_of(index)] {
    enter(life.process);
    try {
      remark("starts");
      machine.main(folder);
      if (!life.process.is_dead()) remark("ends");
    } catch (const std::exception& error) {
      require(life.process.is_dead(), fmt::format("{} does not fail ({})", machine.name, error.what()));
    }
    life.has_ended = true;
  });
  return life;
}

void Schedule::run(const std::vector<Machine>& machines) {
  struct Slot {
    Life* life = nullptr;
    int lives = 0;
    double next_start = 0;
  };
  machines_ = static_cast<int>(machines.size());
  std::vector<Slot> slots(machines.size());
  for (int index = 0; index < machines_; ++index) {
    make_folder(folder_of(index));
    slots[index].next_start = random_seconds(0, 0.3);
  }
  for (bool is_busy = true; is_busy && failures().empty(); sleep_for(0.1)) {
    is_busy = false;
    for (int index = 0; index < machines_; ++index) {
      Slot& slot = slots[index];
      if (slot.life != nullptr && (slot.life->has_ended || slot.life->process.is_dead())) {
        slot = {nullptr, slot.lives, fake_seconds() + random_outage()};
      }
      const bool is_wanted = slot.life == nullptr && machines[index].is_wanted();
      if (is_wanted && has_come(slot.next_start)) slot.life = &start(machines[index], index, ++slot.lives);
      is_busy = is_busy || is_wanted || slot.life != nullptr;
    }
    require(fake_seconds() < kLongestSchedule, "the run comes to an end");
  }
  faults_left_ = 0;
  for (Life& life : lives_) life.process.crash.request_stop();
  for (Life& life : lives_) life.thread.join();
}

Schedule::Fate Schedule::step(std::string_view what) {
  Fate fate{random_seconds(0.001, 0.003)};
  FakeProcess* process = own_process();
  if (own_random().below(spacing_) != 0 || process == nullptr || process->is_dead() ||
      faults_left_.fetch_sub(1, kUnordered) <= 0) {
    return fate;
  }
  faults_.fetch_add(1, kUnordered);
  const auto tell = [&](const std::string& fault) { remark(fmt::format("FAULT at {}: {}", what, fault)); };
  const double seconds = random_outage();
  enum Kind { Delay, Failure, Hang, Pause, Kill, PowerCut, Cut, Kinds };
  switch (const uint32_t kind = own_random().below(machines_ > 1 ? Kinds : Cut)) {
    case Delay:
      tell(fmt::format("it takes {:.3f} s", seconds));
      fate.delay = seconds;
      break;
    case Failure:
      tell("it fails");
      fate.fails = true;
      break;
    case Hang:
      tell("it hangs");
      fate.hangs = true;
      break;
    case Pause:
      tell(fmt::format("the process is paused for {:.3f} s", seconds));
      pause_own_process(seconds);
      break;
    case Cut:
      tell(fmt::format("a cut of {:.3f} s", seconds));
      cut(process->machine, seconds);
      break;
    default:
      tell(kind == Kill ? "the process is killed" : "the machine loses power");
      crash(*process, kind == PowerCut);
  }
  return fate;
}

void Schedule::cut(int machine, double seconds) {
  const bool is_whole = own_random().below(2) == 0;
  for (int other = 0; other <= kEtcdMachine; ++other) {
    if (other == machine || (!is_whole && own_random().below(2) == 0)) continue;
    if (other < machines_ || other == kEtcdMachine) remark(fmt::format("  cut off from machine {}", other));
    const double end = arrival(machine, other, seconds);
    cut_until_.at(std::min(machine, other)).at(std::max(machine, other)).store(end, kUnordered);
  }
}

double Schedule::arrival(int from, int to, double delay) const {
  const double cut_end = cut_until_.at(std::min(from, to)).at(std::max(from, to)).load(kUnordered);
  return std::max(fake_seconds(), cut_end) + delay;
}

// What its threads do while they unwind goes to the old folder, and to no other machine.
void Schedule::crash(FakeProcess& process, bool loses_power) {
  wait_until_alone();
  if (process.is_dead()) return;
  const Path before = folder_of(process.machine);
  crashes_.at(process.machine).fetch_add(1, kUnordered);
  std::filesystem::copy(before, folder_of(process.machine), std::filesystem::copy_options::recursive);
  process.has_lost_power = loses_power;
  process.crash.request_stop();
}

void Schedule::require(bool holds, const std::string& invariant) {
  if (holds) return;
  remark("BROKEN: " + invariant);
  const std::lock_guard lock(mutex_);
  failures_.push_back(invariant);
}

std::vector<std::string> Schedule::failures() const {
  const std::lock_guard lock(mutex_);
  return failures_;
}

}  // namespace covey::testing
