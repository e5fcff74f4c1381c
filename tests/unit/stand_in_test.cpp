// The stand-in proves something only if wrong kernels fail on it. These are such kernels.
#include <gtest/gtest.h>

#include <array>
#include <cmath>
#include <set>
#include <vector>

#include "stand_in/block.h"

namespace covey::stand_in {
namespace {

constexpr int kThreads = 64;
alignas(16) constexpr std::array<float, 8> kSource{1, 2, 3, 4, 5, 6, 7, 8};

float* shared() {
  return static_cast<float*>(shared_memory());
}

void run(const std::function<void()>& kernel) {
  run_block({}, kThreads, kThreads * 16, kernel);
}

// How many threads saw what their opposite number in the other warp wrote.
int successful_exchanges(bool with_barrier) {
  int successes = 0;
  run([&] {
    shared()[thread_index()] = 1;
    if (with_barrier) barrier();
    successes += shared()[kThreads - 1 - thread_index()] == 1 ? 1 : 0;
  });
  return successes;
}

TEST(StandIn, AMissingBarrierShows) {
  EXPECT_EQ(successful_exchanges(true), kThreads);
  EXPECT_EQ(successful_exchanges(false), kThreads / 2);
}

TEST(StandIn, ThreadsRunInAChangingOrder) {
  std::set<int> first_threads;
  for (int repeat = 0; repeat < 40; ++repeat) {
    std::vector<int> order;
    run([&] { order.push_back(thread_index()); });
    first_threads.insert(order.front());
  }
  EXPECT_GT(first_threads.size(), 10U);
}

TEST(StandIn, ACopyArrivesOnlyAtItsWait) {
  run([] {
    float* mine = &shared()[size_t{4} * thread_index()];
    mine[0] = 0;
    copy_async(mine, kSource.data(), 16, 8);
    commit_copies();
    wait_for_copies(1);
    EXPECT_TRUE(std::isnan(mine[0]));
    wait_for_copies(0);
    EXPECT_EQ(std::vector<float>(mine, mine + 4), (std::vector<float>{1, 2, 0, 0}));
  });
}

TEST(StandInDeathTest, BrokenRulesStopTheProcess) {
  EXPECT_DEATH(run([] { copy_async(shared(), &kSource[1], 16, 16); }), "aligned");
  EXPECT_DEATH(run([] { copy_async(shared(), kSource.data(), 4, 4); }), "wait for its copies");
  EXPECT_DEATH(run([] { thread_index() > 0 ? barrier() : void(); }), "must reach a barrier");
  EXPECT_DEATH(run([] { thread_index() > 0 ? void(shuffle_xor(0, 1)) : void(); }), "all 32 lanes");
}

}  // namespace
}  // namespace covey::stand_in
