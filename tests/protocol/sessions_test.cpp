// Who a server takes for connected, and what it tells each.
#include "net/refusal.h"
#include "net/server/site_sessions.h"
#include "protocol/fakes/toy_training.h"
#include "protocol/in_fake_time.h"

namespace covey::testing {
namespace {

using News = net::SiteSessions::News::Kind;

struct TwoSites {
  void post(net::Task::Kind kind, const std::vector<int>& sites) {
    sessions.post(
        std::make_shared<net::PendingTask>(net::Task{kind, 1}, sites, job.round, StoredTensors(), nullptr));
  }

  const Job job = toy_job(JobRole::Server, 2, "");
  net::SiteSessions sessions{job, ToyAuthority::get().authority, 10};
};

net::Code code_of(const std::function<void()>& action) {
  try {
    action();
    return net::Code::OK;
  } catch (const net::Refusal& refusal) {
    return refusal.code();
  }
}

TEST_IN_FAKE_TIME(Sessions, ASiteIsToldOfItsTaskOnceItIsReadyAndOnlyOnce) {
  TwoSites two;
  const auto session = two.sessions.open(0, 1, "here");
  two.post(net::Task::Kind::Train, {0});
  EXPECT_EQ(two.sessions.next_news(*session).kind, News::Nothing);
  two.sessions.admit(0, 1, {});
  EXPECT_EQ(two.sessions.next_news(*session).kind, News::Task);
  EXPECT_EQ(two.sessions.next_news(*session).kind, News::Nothing);
  two.post(net::Task::Kind::Train, {1});
  EXPECT_EQ(two.sessions.next_news(*session).kind, News::NoTask);
}

TEST_IN_FAKE_TIME(Sessions, TheFinalModelGoesToASiteThatIsNotReady) {
  TwoSites two;
  const auto session = two.sessions.open(0, 1, "here");
  two.post(net::Task::Kind::Finish, {0, 1});
  EXPECT_EQ(two.sessions.next_news(*session).kind, News::Task);
}

TEST_IN_FAKE_TIME(Sessions, FourHeartbeatsOfSilenceEndASessionAndItsTransfer) {
  TwoSites two;
  const auto session = two.sessions.open(0, 1, "here");
  bool is_cancelled = false;
  const auto transfer = two.sessions.begin_transfer(0, [&] { is_cancelled = true; });
  sleep_for(30);
  two.sessions.hear(0, 1);
  while (code_of([&] { two.sessions.next_news(*session); }) == net::Code::OK) sleep_for(0.5);
  EXPECT_EQ(fake_seconds(), 70.5);
  EXPECT_TRUE(is_cancelled);
  EXPECT_FALSE(two.sessions.presence(0).is_connected);
}

TEST_IN_FAKE_TIME(Sessions, AProcessThatConnectsAgainTakesItsOwnPlaceAtOnce) {
  TwoSites two;
  const auto earlier = two.sessions.open(0, 1, "here");
  const auto later = two.sessions.open(0, 1, "here");
  EXPECT_EQ(fake_seconds(), 0);
  EXPECT_FALSE(two.sessions.close(*earlier));
  EXPECT_TRUE(two.sessions.presence(0).is_connected);
}

TEST_IN_FAKE_TIME(Sessions, AnotherProcessReplacesOneThatIsSilent) {
  TwoSites two;
  const auto earlier = two.sessions.open(0, 1, "here");
  const auto later = two.sessions.open(0, 2, "there");
  EXPECT_EQ(fake_seconds(), 5);
  EXPECT_EQ(code_of([&] { two.sessions.hear(0, 1); }), net::Code::UNAVAILABLE);
  EXPECT_EQ(code_of([&] { two.sessions.hear(0, 2); }), net::Code::OK);
}

TEST_IN_FAKE_TIME(Sessions, ADeadProcessesLateHeartbeatDoesNotKeepItsSuccessorOut) {
  TwoSites two;
  const auto earlier = two.sessions.open(0, 1, "here");
  const std::jthread late([&] {
    sleep_for(0.1);
    two.sessions.hear(0, 1);
  });
  EXPECT_EQ(code_of([&] { two.sessions.open(0, 2, "here"); }), net::Code::OK);
}

TEST_IN_FAKE_TIME(Sessions, AnotherProcessIsRefusedWhileTheFirstAnswers) {
  TwoSites two;
  const auto earlier = two.sessions.open(0, 1, "here");
  const std::jthread first([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      two.sessions.await_news(stop);
      if (two.sessions.next_news(*earlier).kind != News::Ping) continue;
      sleep_for(0.1);
      two.sessions.hear(0, 1);
    }
  });
  EXPECT_EQ(code_of([&] { two.sessions.open(0, 2, "there"); }), net::Code::ALREADY_EXISTS);
  EXPECT_TRUE(two.sessions.presence(0).is_connected);
}

}  // namespace
}  // namespace covey::testing
