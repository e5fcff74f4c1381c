// Ways to deal examples to clients. Every example gets one owner, and every client at least one example.
#pragma once

#include <cstdint>
#include <span>

#include "base/random.h"
#include "data/dataset.h"

namespace covey {

// One shuffle, cut into parts whose sizes differ by at most one.
Clients partition_iid(int examples, int clients, RandomKey key);

// Each class is spread over the clients in proportions drawn from Dirichlet(alpha).
Clients partition_dirichlet(std::span<const int32_t> labels, int clients, double alpha, RandomKey key);

// The examples are sorted by label and cut into equal shards, of which each client draws `shards_each`.
Clients partition_shards(std::span<const int32_t> labels, int clients, int shards_each, RandomKey key);

}  // namespace covey
