#include "data/partition.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <queue>

#include "base/error.h"
#include "base/units.h"

namespace covey {
namespace {

void require_examples(int64_t examples, int64_t parts, const char* part) {
  if (examples < parts) {
    throw bad_input(fmt::format("data.partition: cannot make {} from {}", format_count(parts, part),
                                format_count(examples, "example")),
                    "lower data.partition.clients, which is 100 by default, or name the clients in the data, "
                    "as with a table's `client` key");
  }
}

// Example numbers, grouped by label and shuffled within each.
std::vector<int32_t> by_label(std::span<const int32_t> labels, RandomStream& random) {
  std::vector<int32_t> order(labels.size());
  std::iota(order.begin(), order.end(), 0);
  random.shuffle(std::span(order));
  std::ranges::stable_sort(order, {}, [&](int32_t example) { return labels[example]; });
  return order;
}

// The running totals of a Dirichlet draw, not yet divided by the last.
std::vector<double> cumulative_shares(int clients, double alpha, RandomStream& random) {
  std::vector<double> shares(clients);
  for (double& share : shares) share = random.log_gamma(alpha);
  const double largest = std::ranges::max(shares);
  double total = 0;
  for (double& share : shares) share = total += std::exp(share - largest);
  return shares;
}

// Gives each empty client one example of whichever client is largest.
void fill_empty_clients(std::vector<int32_t>& owners, int count) {
  const Clients before(owners, count);
  std::priority_queue<std::pair<int, int>> sizes;
  for (int client = 0; client < count; ++client) sizes.emplace(before.size(client), client);
  for (int client = 0; client < count; ++client) {
    if (before.size(client) > 0) continue;
    const auto [size, donor] = sizes.top();
    sizes.pop();
    owners[before.examples(donor)[size - 1]] = client;
    sizes.emplace(size - 1, donor);
  }
}

// For each of `count` places, one of `clients` owners: all equally often, in random order.
std::vector<int32_t> deal_evenly(int count, int clients, RandomStream& random) {
  std::vector<int32_t> owners(count);
  for (int place = 0; place < count; ++place) owners[place] = place % clients;
  random.shuffle(std::span(owners));
  return owners;
}

}  // namespace

Clients partition_iid(int examples, int clients, RandomKey key) {
  require_examples(examples, clients, "client");
  RandomStream random(key);
  return {deal_evenly(examples, clients, random), clients};
}

Clients partition_dirichlet(std::span<const int32_t> labels, int clients, double alpha, RandomKey key) {
  require_examples(std::ssize(labels), clients, "client");
  RandomStream random(key);
  const std::vector<int32_t> order = by_label(labels, random);
  std::vector<int32_t> owners(labels.size());
  for (auto begin = order.begin(); begin != order.end();) {
    const auto end =
        std::find_if(begin, order.end(), [&](int32_t example) { return labels[example] != labels[*begin]; });
    const std::vector<double> shares = cumulative_shares(clients, alpha, random);
    for (auto example = begin; example != end; ++example) {
      const double position = (static_cast<double>(example - begin) + 0.5) / static_cast<double>(end - begin);
      owners[*example] = std::ranges::lower_bound(shares, position * shares.back()) - shares.begin();
    }
    begin = end;
  }
  fill_empty_clients(owners, clients);
  return {owners, clients};
}

Clients partition_shards(std::span<const int32_t> labels, int clients, int shards_each, RandomKey key) {
  const int64_t shards = int64_t{clients} * shards_each;
  require_examples(std::ssize(labels), shards, "shard");
  RandomStream random(key);
  const std::vector<int32_t> order = by_label(labels, random);
  const std::vector<int32_t> shard_owners = deal_evenly(static_cast<int>(shards), clients, random);
  std::vector<int32_t> owners(labels.size());
  for (int64_t place = 0; place < std::ssize(order); ++place) {
    owners[order[place]] = shard_owners[place * shards / std::ssize(order)];
  }
  return {owners, clients};
}

}  // namespace covey
