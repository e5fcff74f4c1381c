// Time that stands still while any thread runs, and jumps to the next deadline once all of them wait.
//
// The linker sends the standard library's clock, threads and waits here, so the product needs no seam for
// them, and a wait that it gains later is covered too. Threads still run side by side. Outside `in_fake_time`
// every call is the real one.
#pragma once

#include <atomic>
#include <functional>
#include <stop_token>
#include <string>

#include "base/random.h"

namespace covey::testing {

// What a thread belongs to. The threads that it starts belong to the same.
struct FakeProcess {
  std::string name;
  int machine = 0;
  std::function<void()> on_sync = {};  // stands in for fsync

  // A crash. Every thread of the process is interrupted, as base/signals.h has it, and so unwinds.
  std::stop_source crash = {};
  std::atomic<bool> has_lost_power = false;  // so no one is told that its connections have closed

  int64_t paused_until = 0;  // the clock's own

  bool is_dead() const { return crash.stop_requested(); }
};

// `body` must join the threads that it starts. If they all wait for ever, or for a day, this prints the
// transcript and aborts. Returns the transcript: the remarks, and what the product has logged.
std::string in_fake_time(uint64_t seed, const std::function<void()>& body);

// Since `in_fake_time` began.
double fake_seconds();

void sleep_until(double seconds);
inline void sleep_for(double seconds) {
  sleep_until(fake_seconds() + seconds);
}

// Takes no time, and returns when every other thread waits.
void wait_until_alone();

// The process must outlive the thread.
void enter(FakeProcess& process);

// May be null.
FakeProcess* own_process();

// As SIGSTOP and then SIGCONT would.
void pause_own_process(double seconds);

// Each thread has its own, which follows from the seed and from who started it. OpenSSL's RAND_bytes draws
// from it too.
RandomStream& own_random();

void remark(const std::string& text);

}  // namespace covey::testing
