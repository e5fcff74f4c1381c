// When a server or a leader stops waiting for answers.
#include "net/server/pending_task.h"
#include "protocol/in_fake_time.h"

namespace covey::testing {
namespace {

using net::PendingTask;

PendingTask three_sites(std::optional<int> quorum, net::Task::Kind kind = net::Task::Kind::Train) {
  return {{kind, 1}, {0, 1, 2}, {quorum, 30, 100}, {}, nullptr};
}

TEST_IN_FAKE_TIME(PendingTask, GraceRunsFromTheAnswerThatMakesTheQuorum) {
  PendingTask pending = three_sites(2);
  pending.deliver(0, {});
  sleep_for(50);
  EXPECT_FALSE(pending.is_due());
  pending.deliver(2, {});
  sleep_for(29);
  EXPECT_FALSE(pending.is_due());
  sleep_for(2);
  EXPECT_TRUE(pending.is_due());
  EXPECT_EQ(pending.awaited(), std::vector{1});
}

TEST_IN_FAKE_TIME(PendingTask, WithNoQuorumOnlyTheDeadlineEndsTheWait) {
  PendingTask pending = three_sites({});
  pending.deliver(0, {});
  pending.deliver(1, {});
  pending.note_failure(2);
  sleep_for(99);
  EXPECT_FALSE(pending.is_overdue());
  sleep_for(2);
  EXPECT_TRUE(pending.is_overdue());
  EXPECT_FALSE(pending.is_due());
}

TEST_IN_FAKE_TIME(PendingTask, AQuorumDoesNotWaitForASiteThatIsAwayOrHasFailed) {
  PendingTask pending = three_sites(2);
  pending.deliver(0, {});
  pending.deliver(1, {});
  pending.set_absent(2, true);
  EXPECT_TRUE(pending.is_due());
  pending.set_absent(2, false);
  EXPECT_FALSE(pending.is_due());
  pending.note_failure(2);
  EXPECT_TRUE(pending.is_due());
}

TEST_IN_FAKE_TIME(PendingTask, AnEvaluationDoesNotWaitForASiteToMend) {
  PendingTask pending = three_sites({}, net::Task::Kind::Evaluate);
  pending.deliver(0, {});
  pending.note_failure(1);
  EXPECT_FALSE(pending.is_due());
  pending.note_failure(2);
  EXPECT_TRUE(pending.is_due());
}

TEST_IN_FAKE_TIME(PendingTask, FinishedScriptsDoNotHurryOneThatStillTrains) {
  PendingTask pending = three_sites(2);
  pending.deliver(0, {.has_finished = true});
  pending.deliver(1, {.has_finished = true});
  sleep_for(90);
  EXPECT_FALSE(pending.is_due());
}

TEST_IN_FAKE_TIME(PendingTask, TakesOneAnswerASiteAndNoneOnceClosed) {
  PendingTask pending = three_sites(2);
  net::Answer answer;
  answer.report.examples = 7;
  EXPECT_TRUE(pending.deliver(0, answer));
  EXPECT_FALSE(pending.deliver(0, {}));
  pending.close();
  EXPECT_FALSE(pending.deliver(1, {}));
  EXPECT_EQ(pending.quorum().answers(), 1);
  EXPECT_EQ(pending.take(0).value().report.examples, 7);
  EXPECT_FALSE(pending.take(0).has_value());
}

TEST_IN_FAKE_TIME(PendingTask, ARevokedSiteLeavesAllButNotAStatedQuorum) {
  PendingTask all = three_sites({});
  PendingTask stated = three_sites(3);
  for (PendingTask* pending : {&all, &stated}) {
    pending->deliver(0, {});
    pending->deliver(1, {});
    pending->withdraw({.client = 2, .train = {}, .fault = "was revoked"});
  }
  EXPECT_TRUE(all.quorum().is_met());
  EXPECT_TRUE(stated.quorum().is_lost());
}

}  // namespace
}  // namespace covey::testing
