#include "protocol/seeds.h"

#include <gtest/gtest.h>

#include <cstdio>
#include <set>

#include "base/text.h"

namespace covey::testing {
namespace {

constexpr int kUsualSeeds = 80;
constexpr int kMostFaults = 10;

using RunScenario = std::function<Result(Schedule&, const Scenario&)>;

struct Observed {
  Result result = {};
  std::vector<std::string> failures = {};
  std::string transcript = {};
  int faults = 0;
};

Observed observe(const RunScenario& run, const Scenario& scenario, uint64_t seed, int faults, int spacing) {
  Observed observed;
  observed.transcript = in_fake_time(seed, [&] {
    Schedule schedule(faults, spacing);
    try {
      observed.result = run(schedule, scenario);
    } catch (const std::exception& error) {
      schedule.require(false, fmt::format("the run leaves a result ({})", error.what()));
    }
    for (const std::vector<std::string>& clients : observed.result.counted) {
      // A round whose signed survivors cannot all come back is void, which takes a quorum short of all.
      const bool is_void = clients.empty() && !scenario.waits_for_all && scenario.quorum() >= 3;
      schedule.require(std::ssize(clients) >= scenario.quorum() || is_void || !scenario.only.empty(),
                       "every round counts a quorum");
    }
    schedule.require(observed.result.counted.size() == kToyRounds, "every round is run");
    observed.failures = schedule.failures();
    observed.faults = schedule.faults();
  });
  return observed;
}

// COUNT and FIRST.
std::pair<int64_t, int64_t> chosen_seeds() {
  const char* text = std::getenv("COVEY_SEEDS");
  if (text == nullptr) return {kUsualSeeds, 1};
  const std::vector<std::string> words = split(text + std::string(",1"), ',');
  const int64_t count = parse_integer(words.at(0)).value_or(0);
  const int64_t first = parse_integer(words.at(1)).value_or(-1);
  if (count < 1 || first < 0 || words.size() > 3)
    throw bad_input("COVEY_SEEDS: expected COUNT or COUNT,FIRST", "");
  return {count, first};
}

}  // namespace

std::string Scenario::round_keys(int deadline_seconds) const {
  // So a masked run under faults is compared with a clear one that has none.
  return fmt::format("round: {{quorum: {}, grace: 2s, deadline: {}s}}\nsecure: {}\n",
                     waits_for_all ? "all" : std::to_string(quorum()), deadline_seconds,
                     only.empty() ? "auto" : "false");
}

void expect_same_model_under_faults(const std::function<Result(Schedule&, const Scenario&)>& run) {
  ToyAuthority::get();
  const auto [count, first] = chosen_seeds();
  std::map<Counted, std::string> undisturbed;
  std::set<std::string> distinct_models;
  int64_t faults = 0;
  int64_t with_void_round = 0;
  for (int64_t seed = first; seed < first + count; ++seed) {
    // For a crash or a sanitizer's report, which then comes under its seed.
    fmt::print("seed {}\n", seed);
    (void)std::fflush(stdout);

    RandomStream random(seed_key(seed, "scenario"));
    const Scenario scenario{random.below(3) == 0 ? 4 : 3, random.below(2) == 0, random.below(2) == 0};
    const int most_faults = 1 + static_cast<int>(random.below(kMostFaults));
    const int spacing = 10 << random.below(3);
    const Observed disturbed = observe(run, scenario, seed, most_faults, spacing);
    SCOPED_TRACE(
        fmt::format("{}\nseed {}, with {} clients and a quorum of {}; repeat it with COVEY_SEEDS=1,{}",
                    disturbed.transcript, seed, scenario.clients, scenario.quorum(), seed));
    ASSERT_TRUE(disturbed.failures.empty()) << "it does not hold that " << disturbed.failures.front();
    faults += disturbed.faults;

    const Counted& counted = disturbed.result.counted;
    // No undisturbed run has a void round.
    if (std::ranges::any_of(counted, &std::vector<std::string>::empty)) {
      ++with_void_round;
      continue;
    }
    std::string& model = undisturbed[counted];
    if (model.empty()) {
      const Observed calm = observe(run, {scenario.clients, true, false, counted}, seed, 0, 1);
      ASSERT_TRUE(calm.failures.empty()) << calm.transcript;
      ASSERT_EQ(calm.result.counted, counted) << calm.transcript;
      model = calm.result.model;
      ASSERT_TRUE(distinct_models.insert(model).second) << "the model shows who was counted";
    }
    ASSERT_TRUE(disturbed.result.model == model) << "the model is not that of an undisturbed run";
  }
  fmt::print("{} schedules with {} faults, {} with a void round, and {} undisturbed runs\n", count, faults,
             with_void_round, undisturbed.size());
  EXPECT_LE(with_void_round, 1 + count / 10);
}

}  // namespace covey::testing
