#include "gpu/admission.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <list>

#include "base/random.h"

namespace covey::gpu {
namespace {

constexpr int kLongestStay = 6;

// Cards, and programs that ask for them, take their memory bit by bit, and leave or die.
class Host {
 public:
  explicit Host(uint64_t seed) : random_(seed_key(seed, "admission")), is_opaque_(seed % 2 == 0) {
    for (int card = 0, count = between(1, 5); card < count; ++card) {
      const int64_t total = int64_t{100} * between(1, 8);
      cards_[std::to_string(card)] = {total,
                                      between(0, 2) == 0 ? between(0, static_cast<int>(total / 2)) : 0};
    }
  }

  void step() {
    ++now_;
    // More come than can be served, so a large request would starve if small ones could overtake it.
    while (queue().size() < 8) arrive();
    programs_.remove_if(
        [&](const Program& program) { return program.leaves_at <= now_ || between(0, 30) == 0; });
    for (Program& program : programs_) {
      if (!program.granted.empty()) {
        program.used = between(static_cast<int>(program.used), static_cast<int>(program.request.bytes));
      }
    }
    // Each asks for itself, in no set order.
    std::vector<Program*> waiting = queue();
    random_.shuffle(std::span(waiting));
    for (Program* program : waiting) ask(*program);
  }

  void expect_sound() const {
    for (const auto& [key, card] : cards_) {
      int64_t promised = card.outside;
      const std::vector<Holding> holdings = holdings_on(key);
      for (const Holding& holding : holdings) promised += holding.reserved;
      ASSERT_LE(promised, card.total) << "card " << key << " at step " << now_;
      ASSERT_TRUE(holdings.size() <= 1 || std::ranges::none_of(holdings, &Holding::alone));
    }
    for (const Program& program : programs_) {
      ASSERT_TRUE(!program.granted.empty() || now_ <= program.due) << "starved at step " << now_;
    }
  }

  int shared_grants() const { return shared_grants_; }

 private:
  struct Card {
    int64_t total = 0;
    int64_t outside = 0;
  };

  struct Program {
    Request request;
    int due = 0;
    int leaves_at = INT32_MAX;
    Keys granted = {};
    int64_t used = 0;
  };

  int between(int least, int most) { return least + static_cast<int>(random_.below(most - least + 1)); }

  std::vector<Program*> queue() {
    std::vector<Program*> waiting;
    for (Program& program : programs_) {
      if (program.granted.empty()) waiting.push_back(&program);
    }
    return waiting;
  }

  void arrive() {
    Request request{.groups = {}, .alone = between(0, 5) == 0};
    std::vector<int64_t> rooms;
    for (const auto& [key, card] : cards_) {
      if (between(0, 2) == 0) continue;
      request.groups.push_back({key});
      rooms.push_back(card.total - card.outside);
    }
    if (rooms.empty()) return;
    request.take = between(1, std::min(2, static_cast<int>(rooms.size())));
    std::ranges::sort(rooms, std::greater());
    request.bytes = between(1, static_cast<int>(rooms[request.take - 1]) / between(1, 4));
    std::erase_if(request.groups, [&](const Keys& group) {
      return request.bytes > cards_[group[0]].total - cards_[group[0]].outside;
    });
    // At worst, the present holders and then each one ahead of it stay their longest, one after another.
    programs_.push_back({request, now_ + (kLongestStay + 1) * static_cast<int>(queue().size() + 1)});
  }

  std::vector<Holding> holdings_on(const std::string& key) const {
    std::vector<Holding> holdings;
    for (const Program& program : programs_) {
      if (std::ranges::count(program.granted, key) == 0) continue;
      holdings.push_back(
          {program.request.bytes, program.request.alone, program.used, cards_.at(key).outside});
    }
    return holdings;
  }

  void ask(Program& program) {
    Rooms rooms;
    for (const auto& [key, card] : cards_) {
      std::vector<Holding> holdings = holdings_on(key);
      int64_t free = card.total - card.outside;
      for (Holding& holding : holdings) free -= std::exchange(holding.seen, is_opaque_ ? 0 : holding.seen);
      rooms[key] = room_on(card.total, free, is_opaque_, holdings);
    }
    std::vector<Request> earlier;
    for (const Program* other : queue()) {
      if (other == &program) break;
      earlier.push_back(other->request);
    }
    program.granted = admit(program.request, earlier, rooms).value_or(Keys());
    if (program.granted.empty()) return;
    program.leaves_at = now_ + between(1, kLongestStay);
    shared_grants_ += rooms[program.granted[0]].holders > 0 ? 1 : 0;
  }

  RandomStream random_;
  bool is_opaque_;
  std::map<std::string, Card> cards_;
  std::list<Program> programs_;
  int now_ = 0;
  int shared_grants_ = 0;
};

TEST(Admission, NeverOverbooksAndNeverStarves) {
  int shared_grants = 0;
  for (uint64_t seed = 0; seed < 200; ++seed) {
    SCOPED_TRACE(seed);
    Host host(seed);
    for (int step = 0; step < 150; ++step) {
      host.step();
      ASSERT_NO_FATAL_FAILURE(host.expect_sound());
    }
    shared_grants += host.shared_grants();
  }
  EXPECT_GT(shared_grants, 1000);
}

TEST(Admission, CountsWhatAHolderHasTakenOnlyOnce) {
  EXPECT_EQ(room_on(100, 70, false, std::array{Holding{.reserved = 40, .seen = 30}}).available, 60);
  EXPECT_EQ(room_on(100, 70, true, std::array{Holding{.reserved = 40}}).available, 60);
  // Here the 30 are another program's.
  EXPECT_EQ(room_on(100, 70, false, std::array{Holding{.reserved = 40}}).available, 30);
  EXPECT_EQ(room_on(100, 70, true, std::array{Holding{.reserved = 40, .outside = 30}}).available, 30);
}

TEST(Admission, ARequestThatAnotherProgramBlocksKeepsNobodyWaiting) {
  const Rooms rooms{{"a", room_on(100, 50, false, {})}};
  const Request large{{{"a"}}, 1, 80};
  EXPECT_EQ(admit({{{"a"}}, 1, 20}, std::array{large}, rooms), Keys{"a"});
}

}  // namespace
}  // namespace covey::gpu
