#include "base/signals.h"

#include <atomic>
#include <csignal>
#include <cstring>
#include <utility>

namespace covey {
namespace {

std::atomic<int> received_signal{0};
thread_local std::stop_token own_token;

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

Interruptible::Interruptible(std::stop_token token) : outer_(std::exchange(own_token, std::move(token))) {}

Interruptible::~Interruptible() {
  own_token = std::move(outer_);
}

const std::stop_token& interruption_token() {
  return own_token;
}

bool should_stop(const std::stop_token& token) {
  return stop_signal() != 0 || token.stop_requested();
}

void throw_if_stopped() {
  if (const int number = stop_signal()) {
    throw Error(kExitBySignal + number, fmt::format("stopped by SIG{}", sigabbrev_np(number)), "");
  }
  if (own_token.stop_requested()) throw Interruption();
}

}  // namespace covey
