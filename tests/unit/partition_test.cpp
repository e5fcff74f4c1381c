#include "data/partition.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>

namespace covey {
namespace {

constexpr RandomKey kKey{3, 4};
constexpr int kClasses = 10;

std::vector<int32_t> balanced_labels(int count) {
  std::vector<int32_t> labels(count);
  for (int i = 0; i < count; ++i) labels[i] = i % kClasses;
  return labels;
}

void expect_true_partition(const Clients& clients, int examples) {
  std::vector<int> uses(examples);
  for (int client = 0; client < clients.count(); ++client) {
    EXPECT_GT(clients.size(client), 0);
    EXPECT_TRUE(std::ranges::is_sorted(clients.examples(client)));
    for (const int32_t example : clients.examples(client)) ++uses.at(example);
  }
  EXPECT_EQ(uses, std::vector<int>(examples, 1));
}

TEST(Partition, IidSizesDifferByAtMostOne) {
  const Clients clients = partition_iid(103, 10, kKey);
  expect_true_partition(clients, 103);
  EXPECT_EQ(clients.largest_size(), 11);
  EXPECT_EQ(clients.size(9), 10);
  EXPECT_NE(clients.fingerprint(0), partition_iid(103, 10, derive(kKey, 1)).fingerprint(0));
}

TEST(Partition, ShardsGiveEachClientFewClasses) {
  const std::vector<int32_t> labels = balanced_labels(6000);
  const Clients clients = partition_shards(labels, 100, 2, kKey);
  expect_true_partition(clients, 6000);
  for (int client = 0; client < clients.count(); ++client) {
    std::set<int> classes;
    for (const int32_t example : clients.examples(client)) classes.insert(labels[example]);
    EXPECT_LE(classes.size(), 2U);
    EXPECT_EQ(clients.size(client), 60);
  }
}

TEST(Partition, DirichletSharesHaveTheDistributionsVariance) {
  constexpr int kClients = 1000;
  constexpr int kEach = 50000;
  const std::vector<int32_t> labels = balanced_labels(kEach * kClasses);
  for (const double alpha : {0.3, 5.0}) {
    const Clients clients = partition_dirichlet(labels, kClients, alpha, kKey);
    double variance = 0;
    for (int client = 0; client < kClients; ++client) {
      std::vector<double> shares(kClasses);
      for (const int32_t example : clients.examples(client)) shares[labels[example]] += 1.0 / kEach;
      for (const double share : shares) {
        variance += std::pow(share - 1.0 / kClients, 2) / (kClients * kClasses);
      }
    }
    const double expected = (1.0 / kClients) * (1 - 1.0 / kClients) / (kClients * alpha + 1);
    EXPECT_NEAR(variance / expected, 1, 0.1) << alpha;
  }
}

TEST(Partition, DirichletLeavesNoClientEmptyAtAnyAlpha) {
  for (const double alpha : {1e-30, 1e-3, 1.0, 1e30}) {
    expect_true_partition(partition_dirichlet(balanced_labels(50), 50, alpha, kKey), 50);
    expect_true_partition(partition_dirichlet(balanced_labels(900), 40, alpha, kKey), 900);
  }
}

}  // namespace
}  // namespace covey
