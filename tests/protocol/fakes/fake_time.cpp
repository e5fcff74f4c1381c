#include "protocol/fakes/fake_time.h"

#include <poll.h>
#include <pthread.h>
#include <semaphore.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <condition_variable>
#include <cstdio>
#include <map>
#include <optional>
#include <thread>
#include <vector>

#include "base/signals.h"

// Declares real_NAME, and the fake_NAME that takes the symbol's place. CMakeLists.txt reads the symbols here.
// Some stand for member functions, and a pointer to one at an odd address means that it is virtual.
// NOLINTBEGIN(bugprone-macro-parentheses)
#define COVEY_WRAP(result, name, parameters, symbol)   \
  result real_##name parameters asm("__real_" symbol); \
  [[gnu::aligned(2)]] result fake_##name parameters asm("__wrap_" symbol)
// NOLINTEND(bugprone-macro-parentheses)

#ifdef __SANITIZE_THREAD__
extern "C" {
void AnnotateIgnoreSyncBegin(const char*, int);
void AnnotateIgnoreSyncEnd(const char*, int);
void AnnotateIgnoreReadsBegin(const char*, int);
void AnnotateIgnoreReadsEnd(const char*, int);
}
#endif

namespace covey::testing {

using Instant = std::chrono::steady_clock::time_point;
using Seconds = std::chrono::seconds;
using Nanoseconds = std::chrono::nanoseconds;
using ThreadBody = std::unique_ptr<std::thread::_State>;

// clang-format off
COVEY_WRAP(Instant, now, (), "_ZNSt6chrono3_V212steady_clock3nowEv");
COVEY_WRAP(void, start, (std::thread* thread, ThreadBody body, void (*unused)()), "_ZNSt6thread15_M_start_threadESt10unique_ptrINS_6_StateESt14default_deleteIS1_EEPFvvE");
COVEY_WRAP(void, join, (std::thread* thread), "_ZNSt6thread4joinEv");
COVEY_WRAP(void, wait, (std::condition_variable* condition, std::unique_lock<std::mutex>& lock), "_ZNSt18condition_variable4waitERSt11unique_lockISt5mutexE");
COVEY_WRAP(int, timed_wait, (pthread_cond_t* condition, pthread_mutex_t* mutex, clockid_t clock, const timespec* time), "pthread_cond_clockwait");
COVEY_WRAP(void, notify_one, (std::condition_variable* condition), "_ZNSt18condition_variable10notify_oneEv");
COVEY_WRAP(void, notify_all, (std::condition_variable* condition), "_ZNSt18condition_variable10notify_allEv");
COVEY_WRAP(bool, future_wait, (void* self, unsigned* word, unsigned value, bool is_timed, Seconds whole, Nanoseconds part), "_ZNSt28__atomic_futex_unsigned_base19_M_futex_wait_untilEPjjbNSt6chrono8durationIlSt5ratioILl1ELl1EEEENS2_IlS3_ILl1ELl1000000000EEEE");
COVEY_WRAP(bool, future_timed_wait, (void* self, unsigned* word, unsigned value, bool is_timed, Seconds whole, Nanoseconds part), "_ZNSt28__atomic_futex_unsigned_base26_M_futex_wait_until_steadyEPjjbNSt6chrono8durationIlSt5ratioILl1ELl1EEEENS2_IlS3_ILl1ELl1000000000EEEE");
COVEY_WRAP(void, future_notify, (unsigned* word), "_ZNSt28__atomic_futex_unsigned_base19_M_futex_notify_allEPj");
COVEY_WRAP(int, lock, (pthread_mutex_t* mutex), "pthread_mutex_lock");
COVEY_WRAP(int, unlock, (pthread_mutex_t* mutex), "pthread_mutex_unlock");
COVEY_WRAP(int, nanosleep, (const timespec* span, timespec* left), "nanosleep");
COVEY_WRAP(int, poll, (pollfd* watched, nfds_t count, int milliseconds), "poll");
COVEY_WRAP(int, fsync, (int descriptor), "fsync");
COVEY_WRAP(int, fdatasync, (int descriptor), "fdatasync");
COVEY_WRAP(int, fputs, (const char* text, FILE* stream), "fputs");
COVEY_WRAP(int, random_bytes, (unsigned char* bytes, int count), "RAND_bytes");
// clang-format on

namespace {

// Times are in nanoseconds.
constexpr int64_t kSecond = 1'000'000'000;
constexpr int64_t kLongestRun = kSecond * 24 * 3600;
constexpr int64_t kNever = INT64_MAX;

// Every thread passes through the clock, so ThreadSanitizer would take all that they do for ordered, and see
// no race. It is shown nothing while one of these lives.
struct Unobserved {
#ifdef __SANITIZE_THREAD__
  Unobserved() {
    AnnotateIgnoreSyncBegin(__FILE__, __LINE__);
    AnnotateIgnoreReadsBegin(__FILE__, __LINE__);
  }
  ~Unobserved() {
    AnnotateIgnoreReadsEnd(__FILE__, __LINE__);
    AnnotateIgnoreSyncEnd(__FILE__, __LINE__);
  }
#endif
};

struct FakeThread {
  FakeThread(RandomKey own_key, FakeProcess* own_process) : key(own_key), process(own_process) {
    sem_init(&released, 0, 0);
  }

  const RandomKey key;
  RandomStream random{key};
  uint64_t children = 0;
  std::optional<Interruptible> interruptible;

  // The rest is under the clock's lock.
  FakeProcess* process;
  bool has_ended = false;
  struct Wait {
    const void* event = nullptr;
    int64_t deadline = kNever;
    std::span<pollfd> descriptors = {};
    bool must_be_alone = false;
  } wait;
  bool is_listed = false;
  bool is_blocked = false;
  sem_t released{};

  int64_t paused_until() const { return process != nullptr ? process->paused_until : 0; }
  int64_t due() const { return std::max(wait.deadline, paused_until()); }
};

thread_local FakeThread* own_thread = nullptr;

struct FakeClock {
  pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
  std::atomic<int64_t> time = 0;
  std::atomic<int> waiting_for_mutexes = 0;
  int running = 0;
  std::vector<FakeThread*> waiting;
  std::map<pthread_t, std::shared_ptr<FakeThread>> unjoined;
  std::string transcript;

  int64_t now() const { return time.load(std::memory_order_relaxed); }

  template <class Predicate>
  void release_if(Predicate is_released) {
    std::erase_if(waiting, [&](FakeThread* thread) {
      if (!is_released(*thread)) return false;
      thread->is_listed = false;
      if (!std::exchange(thread->is_blocked, false)) return true;
      ++running;
      sem_post(&thread->released);
      return true;
    });
  }

  void announce(const void* event) {
    release_if([&](FakeThread& thread) {
      if (thread.wait.event != event) return false;
      thread.wait.deadline = now();
      return thread.due() <= now();
    });
  }

  void stop_running() {
    for (--running; running == 0;) {
      // Pipes and local sockets deliver at once, so what is not ready now is not on its way.
      release_if([&](const FakeThread& thread) {
        const std::span<pollfd> watched = thread.wait.descriptors;
        const bool polls = !watched.empty() && thread.paused_until() <= now();
        return (thread.due() <= now() && !thread.wait.must_be_alone) ||
               (polls && real_poll(watched.data(), watched.size(), 0) != 0);
      });
      release_if([&](const FakeThread& thread) { return running == 0 && thread.due() <= now(); });
      if (running == 0) jump();
    }
  }

  void jump() {
    int64_t next = kNever;
    for (const FakeThread* thread : waiting) {
      next = std::min(next, thread->paused_until() > now() ? thread->paused_until() : thread->wait.deadline);
    }
    if (next > kLongestRun) {
      (void)real_fputs((transcript + "the threads wait for ever\n").c_str(), stderr);
      std::abort();
    }
    time.store(next, std::memory_order_relaxed);
  }
};

FakeClock& fake_clock() {
  static FakeClock clock;
  return clock;
}

class LockedClock : Unobserved {
 public:
  LockedClock() { real_lock(&fake_clock().mutex); }
  LockedClock(const LockedClock&) = delete;
  LockedClock& operator=(const LockedClock&) = delete;
  ~LockedClock() { real_unlock(&fake_clock().mutex); }

  FakeClock* operator->() const { return &fake_clock(); }
};

// `is_needed` runs once the event can no longer be missed. As with any such wait, it may end early.
template <class Check>
void wait_for_event(const FakeThread::Wait& wait, Check is_needed) {
  FakeThread& thread = *own_thread;
  {
    const LockedClock clock;
    thread.wait = wait;
    if (thread.due() > clock->now() || wait.must_be_alone) {
      thread.is_listed = true;
      clock->waiting.push_back(&thread);
    }
  }
  const bool blocks = is_needed();
  {
    const LockedClock clock;
    if (!blocks) return clock->release_if([&](const FakeThread& other) { return &other == &thread; });
    if (!thread.is_listed) return;
    thread.is_blocked = true;
    clock->stop_running();
  }
  [[maybe_unused]] const Unobserved unobserved;
  while (sem_wait(&thread.released) != 0) {
  }
}

void wait_for_event(const FakeThread::Wait& wait) {
  wait_for_event(wait, [] { return true; });
}

void wait_on_condition(const void* condition, pthread_mutex_t* mutex, int64_t deadline) {
  wait_for_event({condition, deadline}, [&] { return fake_unlock(mutex) == 0; });
  fake_lock(mutex);
}

// False if the deadline has come.
bool wait_on_word(const unsigned* word, unsigned value, int64_t deadline) {
  wait_for_event({word, deadline}, [&] { return __atomic_load_n(word, __ATOMIC_RELAXED) == value; });
  return fake_clock().now() < deadline;
}

// An exchange, so that an unlock and a thread that is about to wait for it cannot both miss the other.
int count_mutex_waiters(int change) {
  [[maybe_unused]] const Unobserved unobserved;
  return fake_clock().waiting_for_mutexes.fetch_add(change);
}

int64_t in_nanoseconds(const timespec& time) {
  return time.tv_sec * kSecond + time.tv_nsec;
}

int sync_nothing() {
  if (FakeProcess* process = own_process(); process != nullptr && process->on_sync) process->on_sync();
  return 0;
}

}  // namespace

Instant fake_now() {
  return own_thread != nullptr ? Instant(Nanoseconds(fake_clock().now())) : real_now();
}

void fake_start(std::thread* thread, ThreadBody body, void (*unused)()) {
  if (own_thread == nullptr) return real_start(thread, std::move(body), unused);
  struct Counted final : std::thread::_State {
    ThreadBody body;
    std::shared_ptr<FakeThread> self;

    void _M_run() override {
      own_thread = self.get();
      if (self->process != nullptr) self->interruptible.emplace(self->process->crash.get_token());
      body->_M_run();
      body.reset();
      self->interruptible.reset();
      own_thread = nullptr;
      const LockedClock clock;
      self->has_ended = true;
      clock->announce(self.get());
      clock->stop_running();
    }
  };
  const auto child =
      std::make_shared<FakeThread>(derive(own_thread->key, ++own_thread->children), own_thread->process);
  auto counted = std::make_unique<Counted>();
  counted->body = std::move(body);
  counted->self = child;
  ++LockedClock()->running;
  real_start(thread, std::move(counted), unused);
  LockedClock()->unjoined[thread->native_handle()] = child;
}

void fake_join(std::thread* thread) {
  if (own_thread == nullptr) return real_join(thread);
  std::shared_ptr<FakeThread> other;
  other = std::move(LockedClock()->unjoined.extract(thread->native_handle()).mapped());
  const auto is_running = [&] {
    const LockedClock clock;
    return !other->has_ended;
  };
  while (is_running()) wait_for_event({other.get()}, is_running);
  real_join(thread);
}

void fake_wait(std::condition_variable* condition, std::unique_lock<std::mutex>& lock) {
  if (own_thread == nullptr) return real_wait(condition, lock);
  wait_on_condition(condition->native_handle(), lock.mutex()->native_handle(), kNever);
}

int fake_timed_wait(pthread_cond_t* condition, pthread_mutex_t* mutex, clockid_t clock,
                    const timespec* time) {
  if (own_thread == nullptr) return real_timed_wait(condition, mutex, clock, time);
  wait_on_condition(condition, mutex, in_nanoseconds(*time));
  return fake_clock().now() < in_nanoseconds(*time) ? 0 : ETIMEDOUT;
}

void fake_notify_one(std::condition_variable* condition) {
  own_thread == nullptr ? real_notify_one(condition) : LockedClock()->announce(condition->native_handle());
}

void fake_notify_all(std::condition_variable* condition) {
  own_thread == nullptr ? real_notify_all(condition) : LockedClock()->announce(condition->native_handle());
}

bool fake_future_wait(void* self, unsigned* word, unsigned value, bool is_timed, Seconds whole,
                      Nanoseconds part) {
  if (own_thread == nullptr) return real_future_wait(self, word, value, is_timed, whole, part);
  ensure(!is_timed, "nothing waits for a time of day");
  return wait_on_word(word, value, kNever);
}

bool fake_future_timed_wait(void* self, unsigned* word, unsigned value, bool is_timed, Seconds whole,
                            Nanoseconds part) {
  if (own_thread == nullptr) return real_future_timed_wait(self, word, value, is_timed, whole, part);
  return wait_on_word(word, value, is_timed ? (whole + part).count() : kNever);
}

void fake_future_notify(unsigned* word) {
  own_thread == nullptr ? real_future_notify(word) : LockedClock()->announce(word);
}

// The holder may itself be waiting for time to pass.
int fake_lock(pthread_mutex_t* mutex) {
  if (own_thread == nullptr) return real_lock(mutex);
  for (bool is_held = pthread_mutex_trylock(mutex) == 0; !is_held; count_mutex_waiters(-1)) {
    wait_for_event({mutex}, [&] {
      count_mutex_waiters(1);
      is_held = pthread_mutex_trylock(mutex) == 0;
      return !is_held;
    });
  }
  return 0;
}

int fake_unlock(pthread_mutex_t* mutex) {
  const int result = real_unlock(mutex);
  if (own_thread != nullptr && count_mutex_waiters(0) > 0) LockedClock()->announce(mutex);
  return result;
}

int fake_nanosleep(const timespec* span, timespec* left) {
  if (own_thread == nullptr) return real_nanosleep(span, left);
  wait_for_event({.deadline = fake_clock().now() + in_nanoseconds(*span)});
  return 0;
}

int fake_poll(pollfd* watched, nfds_t count, int milliseconds) {
  if (own_thread == nullptr) return real_poll(watched, count, milliseconds);
  const int64_t deadline = milliseconds < 0 ? kNever : fake_clock().now() + milliseconds * (kSecond / 1000);
  while (true) {
    const int ready = real_poll(watched, count, 0);
    if (ready != 0 || fake_clock().now() >= deadline) return ready;
    wait_for_event({.deadline = deadline, .descriptors = {watched, count}});
  }
}

int fake_fsync(int descriptor) {
  return own_thread == nullptr ? real_fsync(descriptor) : sync_nothing();
}

int fake_fdatasync(int descriptor) {
  return own_thread == nullptr ? real_fdatasync(descriptor) : sync_nothing();
}

int fake_fputs(const char* text, FILE* stream) {
  if (own_thread == nullptr || stream != stderr) return real_fputs(text, stream);
  if (own_process() == nullptr || !own_process()->is_dead()) remark(text);
  return 0;
}

int fake_random_bytes(unsigned char* bytes, int count) {
  if (own_thread == nullptr) return real_random_bytes(bytes, count);
  std::generate_n(bytes, count, [] { return own_random().bits(); });
  return 1;
}

std::string in_fake_time(uint64_t seed, const std::function<void()>& body) {
  FakeThread first(seed_key(seed, "schedule"), nullptr);
  fake_clock().time = 0;
  fake_clock().running = 1;
  fake_clock().transcript.clear();
  own_thread = &first;
  const std::shared_ptr<void> leave(nullptr, [](void* /*nothing*/) { own_thread = nullptr; });
  body();
  ensure(fake_clock().unjoined.empty(), "every thread has been joined");
  return fake_clock().transcript;
}

double fake_seconds() {
  return static_cast<double>(fake_clock().now()) / kSecond;
}

void sleep_until(double seconds) {
  wait_for_event({.deadline = std::llround(seconds * kSecond)});
}

void wait_until_alone() {
  wait_for_event({.deadline = fake_clock().now(), .must_be_alone = true});
}

void enter(FakeProcess& process) {
  own_thread->interruptible.emplace(process.crash.get_token());
  {
    const LockedClock clock;
    own_thread->process = &process;
  }
  wait_for_event({.deadline = fake_clock().now()});
}

FakeProcess* own_process() {
  return own_thread->process;
}

void pause_own_process(double seconds) {
  wait_until_alone();
  {
    const LockedClock clock;
    own_thread->process->paused_until = clock->now() + std::llround(seconds * kSecond);
  }
  wait_for_event({.deadline = fake_clock().now()});
}

RandomStream& own_random() {
  return own_thread->random;
}

void remark(const std::string& text) {
  const std::string line =
      fmt::format("{:8.3f} {:<9} {}{}", fake_seconds(), own_process() != nullptr ? own_process()->name : "",
                  text, text.ends_with('\n') ? "" : "\n");
  LockedClock()->transcript += line;
}

}  // namespace covey::testing
