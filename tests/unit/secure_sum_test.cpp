// The arithmetic under masked sums: the ring, and Shamir's sharing.
#include <gtest/gtest.h>

#include <bit>
#include <cmath>
#include <random>

#include "federation/secure/ring.h"
#include "federation/secure/shamir.h"

namespace covey {
namespace {

RingWords wide_numbers(std::initializer_list<double> values) {
  RingWords words;
  for (const double value : values) append_wide(words, value);
  return words;
}

TEST(Ring, WritesAWideNumberInTwosComplementWith96BitsAfterThePoint) {
  EXPECT_EQ(wide_numbers({1.5}), (RingWords{0, 0, 0x80000000, 1, 0, 0, 0, 0}));
  EXPECT_EQ(wide_numbers({-0x1p-96}), RingWords(kWordsInWide, UINT32_MAX));
  for (const double value : {0.0, -1.0, 0.1, -3.7e-9, 123456789.125, -1e40})
    EXPECT_EQ(wide_at(wide_numbers({value}), 0), value);
  EXPECT_EQ(wide_at(wide_numbers({-1e300}), 0), -kLargestWide);
}

TEST(Ring, CarriesWithinAWideNumberAndNeverIntoTheNext) {
  RingWords sum = wide_numbers({-1, 0x1p80});
  RingWords other = wide_numbers({3, -0x1p80});
  sum.insert(sum.end(), {UINT32_MAX, 5});
  other.insert(other.end(), {2, 1});
  add_words(sum, other, int64_t{2} * kWordsInWide, false);
  EXPECT_EQ(wide_at(sum, 0), 2);
  EXPECT_EQ(wide_at(sum, 1), 0);
  EXPECT_EQ(RingWords(sum.end() - 2, sum.end()), (RingWords{1, 6}));
}

TEST(Ring, LosesNothingToAMaskThatIsAddedAndTakenOff) {
  RingWords words = wide_numbers({-2.25, 1e20});
  words.insert(words.end(), {7, 0, UINT32_MAX});
  RingWords mask(words.size());
  std::seed_seq({1, 2, 3}).generate(mask.begin(), mask.end());
  RingWords masked = words;
  add_words(masked, mask, int64_t{2} * kWordsInWide, false);
  for (size_t at = 0; at < words.size(); ++at) EXPECT_NE(masked[at], words[at]);
  add_words(masked, mask, int64_t{2} * kWordsInWide, true);
  EXPECT_EQ(masked, words);
}

TEST(Ring, MultipliesAsWholeNumbersDo) {
  RingWords sum = wide_numbers({0.5});
  add_product(sum, wide_numbers({-1.25}), RingWords{3, 1});
  EXPECT_EQ(wide_at(sum, 0), 0.5 - 1.25 * (0x1p32 + 3));
}

TEST(Ring, RoundsToTheNearestMultipleAndLeavesHalfTheRangeFree) {
  const std::vector<float> values{0.4F, -0.4F, 0.6F, -0.6F, 2.5F, -3.5F, 1e9F, -1e9F};
  RingWords words(values.size());
  to_words(values, 1, words);
  for (size_t at = 0; at < values.size(); ++at)
    EXPECT_EQ(static_cast<int32_t>(words[at]), std::lrint(values[at]));
  for (const double bound : {1e-20, 0.999, 1.0, 3e12}) {
    EXPECT_GE(bound / unit_for(bound), 0x1p29);
    EXPECT_LT(bound / unit_for(bound), 0x1p30);
  }
}

TEST(Shamir, GivesTheSecretToEveryGroupOfTheThresholdAndToNoSmallerOne) {
  constexpr int kHolders = 7;
  constexpr int kThreshold = 4;
  SecretKey all_ones;
  all_ones.fill(UINT8_MAX);
  for (const SecretKey& secret : {SecretKey{}, SecretKey{9, 8, 7}, all_ones}) {
    const std::vector<SecretShare> shares = share_secret(secret, kHolders, kThreshold);
    for (unsigned group = 1; group < 1U << kHolders; ++group) {
      std::vector<int> holders;
      std::vector<SecretShare> held;
      for (int holder = 0; holder < kHolders; ++holder) {
        if ((group >> holder & 1) == 0) continue;
        holders.push_back(holder);
        held.push_back(shares[holder]);
      }
      EXPECT_EQ(ShareJoiner(holders).join(held) == secret, std::popcount(group) >= kThreshold) << group;
    }
    EXPECT_NE(share_secret(secret, kHolders, kThreshold), shares);
  }
}

TEST(Shamir, JoinsThePointsOfAKnownPolynomial) {
  // 42 + 5x + 3x^2 at 1, 3 and 6.
  const std::vector<SecretShare> shares{{50}, {84}, {180}};
  EXPECT_EQ(ShareJoiner(std::array{0, 2, 5}).join(shares), SecretKey{42});
}

}  // namespace
}  // namespace covey
