#include "base/signals.h"

#include <atomic>
#include <csignal>
#include <cstring>

namespace covey {
namespace {

std::atomic<int> received_signal{0};
std::atomic<bool> is_interrupted{false};

void remember(int number) {
  received_signal.store(number);
}

}  // namespace

void catch_stop_signals() {
  struct sigaction action {};
  action.sa_flags = SA_RESTART;
  action.sa_handler = remember;
  for (const int number : {SIGINT, SIGTERM}) sigaction(number, &action, nullptr);
  // A closed terminal stops a run too, unless nohup has asked otherwise.
  struct sigaction inherited {};
  if (sigaction(SIGHUP, nullptr, &inherited) == 0 && inherited.sa_handler != SIG_IGN) {
    sigaction(SIGHUP, &action, nullptr);
  }
  // A closed pipe or a file size limit then shows as a failed write, which can be reported.
  action.sa_handler = SIG_IGN;
  for (const int number : {SIGPIPE, SIGXFSZ}) sigaction(number, &action, nullptr);
}

int stop_signal() {
  return received_signal.load(std::memory_order_relaxed);
}

void interrupt_work(bool is_asked) {
  is_interrupted = is_asked;
}

bool should_stop() {
  return stop_signal() != 0 || is_interrupted.load(std::memory_order_relaxed);
}

void throw_if_signalled() {
  if (const int number = stop_signal()) {
    throw Error(kExitBySignal + number, fmt::format("stopped by SIG{}", sigabbrev_np(number)), "");
  }
}

void throw_if_stopped() {
  throw_if_signalled();
  if (is_interrupted) throw Interruption();
}

}  // namespace covey
