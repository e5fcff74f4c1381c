// A pool's retries, quorum and clocks.
#include "workers/pool.h"

#include <gmock/gmock.h>

#include "protocol/fakes/fake_workers.h"
#include "protocol/in_fake_time.h"

namespace covey::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;
using End = Conduct::End;

// A round of training. Each client's tries go as `tries` says. Returns, in the order that they were handed
// on, how each client's ended and after how many.
std::vector<std::string> pool_round(const std::string& keys, int parallel,
                                    const std::vector<std::vector<Conduct>>& tries,
                                    const std::vector<double>& start_seconds = {}) {
  const int clients = static_cast<int>(tries.size());
  const Job job =
      toy_job(JobRole::Simulation, clients, "trainer: {command: [toy, '{client}'], retries: 2}\n" + keys);
  const ScratchFolder folder;
  workers::ClientFolders folders(folder.path(), job.clients, false);
  workers::GpuChoice no_gpus;
  std::vector<std::atomic<size_t>> tried(clients);
  const auto script = [&](const std::string& kind, int client, int /*round*/) {
    if (kind == "start") return Conduct{start_seconds.empty() ? 0 : start_seconds[client]};
    return tries[client].at(tried[client]++);
  };
  workers::Pool pool(job, folders, no_gpus, parallel, std::make_unique<FakeLauncher>(script, false));
  std::vector<workers::Task> tasks(clients);
  for (int client = 0; client < clients; ++client) tasks[client] = {.client = client, .round = 1};
  const Descriptor model = memory_file("toy-model");
  std::vector<std::string> endings;
  pool.run(tasks, store(toy_weights(), model.get()), [&](const workers::Outcome& outcome) {
    endings.push_back(fmt::format("{} {} ({})", job.clients.name(outcome.task.client),
                                  outcome.reply ? "answered" : outcome.failure, outcome.placement.attempts));
  });
  return endings;
}

TEST_IN_FAKE_TIME(Pool, HandsOutcomesOnInTheClientsOrder) {
  EXPECT_THAT(pool_round("", 3, {{{3}}, {{2}}, {{1}}}),
              ElementsAre("a answered (1)", "b answered (1)", "c answered (1)"));
  EXPECT_EQ(fake_seconds(), 3);
}

TEST_IN_FAKE_TIME(Pool, RunsNoMoreAtOnceThanItMay) {
  pool_round("", 2, {{{5}}, {{5}}, {{5}}});
  EXPECT_EQ(fake_seconds(), 10);
}

TEST_IN_FAKE_TIME(Pool, TriesACrashAgainAsOftenAsTheJobSays) {
  const Conduct crash{1, End::Crashes};
  EXPECT_THAT(pool_round("round: {quorum: 1}", 2, {{crash, crash, {1}}, {crash, crash, crash}}),
              ElementsAre("a answered (3)", "b was killed by SIGSEGV (3)"));
}

TEST_IN_FAKE_TIME(Pool, StopsAStragglerAfterTheGraceAndDoesNotTryItAgain) {
  EXPECT_THAT(
      pool_round("round: {quorum: 2, grace: 10s}", 4, {{{1}}, {{5}}, {{14}}, {{0, End::Hangs}}}),
      ElementsAre("a answered (1)", "b answered (1)", "c answered (1)", HasSubstr("(round.grace) (1)")));
  EXPECT_NEAR(fake_seconds(), 15, 0.1);
}

TEST_IN_FAKE_TIME(Pool, TimeInTheQueueCountsAgainstNoClock) {
  EXPECT_THAT(pool_round("round: {quorum: 1, grace: 1s, deadline: 10s}", 1, {{{8}}, {{8}}, {{8}}}),
              ElementsAre("a answered (1)", "b answered (1)", "c answered (1)"));
}

TEST_IN_FAKE_TIME(Pool, ForgivesAStartThatIsLikeTheOthers) {
  EXPECT_THAT(pool_round("round: {quorum: 1, grace: 1s}", 3, {{{1}}, {{1}}, {{1}}}, {10, 18, 100}),
              ElementsAre("a answered (1)", "b answered (1)", HasSubstr("(round.grace)")));
}

TEST_IN_FAKE_TIME(Pool, FailsAtTheDeadlineWithNoQuorum) {
  EXPECT_THAT(
      [] {
        pool_round("round: {deadline: 1m}", 2, {{{1}}, {{0, End::Hangs}}});
      },
      ThrowsMessage<Error>(HasSubstr("cannot reach its quorum of 2 of 2 clients")));
  EXPECT_NEAR(fake_seconds(), 60, 0.1);
}

TEST_IN_FAKE_TIME(Pool, FailsAsSoonAsTheQuorumIsLost) {
  EXPECT_THAT(
      [] {
        pool_round("", 2, {{{1000}}, {{1, End::SendsNonsense}}});
      },
      ThrowsMessage<Error>(HasSubstr("client 'b' sent a bad message")));
  EXPECT_EQ(fake_seconds(), 1);
}

}  // namespace
}  // namespace covey::testing
