// A swarm's elections, commits and leases.
#include <gmock/gmock.h>

#include "protocol/fakes/fake_etcd.h"
#include "protocol/fakes/toy_training.h"
#include "protocol/in_fake_time.h"
#include "swarm/leader.h"

namespace covey::testing {
namespace {

using swarm::Member;
using swarm::View;

struct ToyLedger {
  Member join(const std::string& name, double lease_seconds = 1000) const {
    Member member{.name = name, .address = "", .folder = name, .lease = client->grant_lease(lease_seconds)};
    EXPECT_TRUE(ledger.enter(ledger.read(), member, {"run", "a", {}}, false));
    return member;
  }

  View elect(const Member& member) const {
    EXPECT_TRUE(ledger.campaign(ledger.read(), member));
    return ledger.read();
  }

  bool commit(const View& view, const Member* successor) const {
    return ledger.commit(view, {view.round() + 1, view.leader, {}, "", "", view.term}, successor);
  }

  Schedule schedule;
  FakeEtcd etcd{schedule};
  const std::unique_ptr<swarm::Etcd> client = etcd.client(1);
  const swarm::Ledger ledger{*client, "authority", "toy"};
};

swarm::Application application_from(const std::string& folder) {
  return {.member = {"a", "a:1", folder}, .terms = {}, .run = "", .lease_seconds = 4};
}

TEST_IN_FAKE_TIME(Ledger, OneCandidateWinsAnElection) {
  const ToyLedger toy;
  const Member first = toy.join("a");
  const Member second = toy.join("b");
  const View view = toy.ledger.read();
  EXPECT_TRUE(toy.ledger.campaign(view, second));
  EXPECT_FALSE(toy.ledger.campaign(view, first));
  EXPECT_EQ(toy.ledger.read().leader, "b");
}

TEST_IN_FAKE_TIME(Ledger, ACandidateThatMissedARoundLoses) {
  const ToyLedger toy;
  const Member behind = toy.join("a");
  const View stale = toy.ledger.read();
  ASSERT_TRUE(toy.commit(toy.elect(toy.join("b")), nullptr));
  EXPECT_FALSE(toy.ledger.campaign(stale, behind));
  EXPECT_TRUE(toy.ledger.campaign(toy.ledger.read(), behind));
}

TEST_IN_FAKE_TIME(Ledger, ATermCommitsOnceAndNamesTheNextLeader) {
  const ToyLedger toy;
  const Member next = toy.join("b");
  const View view = toy.elect(toy.join("a"));
  EXPECT_TRUE(toy.commit(view, &next));
  EXPECT_FALSE(toy.commit(view, &next));
  const View after = toy.ledger.read();
  EXPECT_EQ(after.round(), 0);
  EXPECT_EQ(after.leader, "b");
  EXPECT_GT(after.term, view.term);
  EXPECT_EQ(toy.ledger.entry(0).value().term, view.term);
}

TEST_IN_FAKE_TIME(Ledger, ALeaderWhoseLeaseHasEndedCanNeitherCommitNorResignNorHalt) {
  const ToyLedger toy;
  const View lapsed = toy.elect(toy.join("a", 4));
  sleep_for(5);
  EXPECT_FALSE(toy.commit(lapsed, nullptr));
  toy.elect(toy.join("b"));
  toy.ledger.resign(lapsed.term);
  toy.ledger.halt(lapsed.term, failure("diverged", ""));
  const View view = toy.ledger.read();
  EXPECT_EQ(view.leader, "b");
  EXPECT_FALSE(view.head.has_value());
  EXPECT_FALSE(view.halt.has_value());
}

TEST_IN_FAKE_TIME(Ledger, NoLeadIsHandedToAPeerThatHasGone) {
  const ToyLedger toy;
  const Member gone = toy.join("b", 4);
  const View view = toy.elect(toy.join("a"));
  sleep_for(5);
  EXPECT_FALSE(toy.commit(view, &gone));
  EXPECT_TRUE(toy.commit(view, nullptr));
}

TEST(Succession, GoesRoundTheListPastThoseThatAreAwayOrMayNotLead) {
  const Job job = toy_job(JobRole::Peer, 5, "");
  View view;
  for (const std::string name : {"a", "b", "d", "e"}) view.members[name] = {name, "", "", name != "d"};
  const auto after = [&](const std::string& last) {
    std::string line;
    for (const Member* peer : swarm::line_of_succession(job, view, last)) line += peer->name;
    return line;
  };
  EXPECT_EQ(after(""), "abe");
  EXPECT_EQ(after("a"), "bea");
  EXPECT_EQ(after("c"), "eab");
  EXPECT_EQ(after("e"), "abe");
}

TEST_IN_FAKE_TIME(Membership, JoinsAgainWhenItsLeaseHasEnded) {
  const ToyLedger toy;
  const swarm::Membership membership(toy.ledger, application_from("folder"));
  const int64_t lease = membership.own().lease;
  sleep_for(60);
  EXPECT_EQ(membership.view()->members.at("a").lease, lease);
  toy.client->revoke_lease(lease);
  sleep_for(1);
  EXPECT_NE(membership.own().lease, lease);
  EXPECT_EQ(membership.view()->members.at("a").lease, membership.own().lease);
}

TEST_IN_FAKE_TIME(Membership, ReplacesItsOwnFoldersEntryAtOnce) {
  const ToyLedger toy;
  const Member dead = toy.join("a");
  const swarm::Membership membership(toy.ledger, application_from(dead.folder));
  EXPECT_LT(fake_seconds(), 1);
  EXPECT_FALSE(toy.client->renew_lease(dead.lease));
}

TEST_IN_FAKE_TIME(Membership, IsRefusedWhileAnotherHasItsName) {
  const ToyLedger toy;
  const swarm::Membership first(toy.ledger, application_from("one"));
  EXPECT_THAT([&] { const swarm::Membership second(toy.ledger, application_from("another")); },
              ::testing::ThrowsMessage<Error>(::testing::HasSubstr("is already in the swarm")));
  EXPECT_EQ(toy.ledger.read().members.at("a").folder, "one");
}

}  // namespace
}  // namespace covey::testing
