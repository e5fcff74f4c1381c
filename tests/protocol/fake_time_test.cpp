// What the other tests take for granted.
#include <poll.h>
#include <unistd.h>

#include <condition_variable>
#include <future>
#include <thread>

#include "base/clock.h"
#include "base/descriptor.h"
#include "protocol/in_fake_time.h"

namespace covey::testing {
namespace {

TEST_IN_FAKE_TIME(FakeTime, JumpsOverSleepsAndTimedWaits) {
  const Stopwatch watch;
  std::this_thread::sleep_for(std::chrono::hours(1));
  std::mutex mutex;
  std::unique_lock lock(mutex);
  EXPECT_FALSE(std::condition_variable().wait_for(lock, std::chrono::hours(2), [] { return false; }));
  EXPECT_EQ(watch.seconds(), 3 * 3600);
}

TEST_IN_FAKE_TIME(FakeTime, PassesWhileAThreadWaitsForAMutexOrAFuture) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::future<double> locked_at = std::async(std::launch::async, [&] {
    const std::lock_guard held(mutex);
    sleep_for(1);
    return fake_seconds();
  });
  EXPECT_EQ(locked_at.wait_for(std::chrono::seconds(5)), std::future_status::timeout);
  lock.unlock();
  EXPECT_EQ(locked_at.get(), 6);
}

TEST_IN_FAKE_TIME(FakeTime, EndsAPollAtTheInstantOfAWrite) {
  std::array<int, 2> ends{};
  ASSERT_EQ(pipe(ends.data()), 0);
  const Descriptor reading(ends[0]);
  const Descriptor writing(ends[1]);
  const std::jthread writer([&] {
    sleep_for(7);
    EXPECT_EQ(write(writing.get(), "x", 1), 1);
  });
  pollfd watched{reading.get(), POLLIN, 0};
  EXPECT_EQ(poll(&watched, 1, 60000), 1);
  EXPECT_EQ(fake_seconds(), 7);
}

TEST_IN_FAKE_TIME(FakeTime, HoldsEveryThreadOfAPausedProcess) {
  FakeProcess process{"paused"};
  const std::jthread first([&] {
    enter(process);
    const std::jthread second([] {
      sleep_for(1);
      EXPECT_EQ(fake_seconds(), 10);
    });
    pause_own_process(10);
  });
  sleep_for(2);
  EXPECT_EQ(fake_seconds(), 2);
}

}  // namespace
}  // namespace covey::testing
