// The order in which a client takes its examples, whichever engine trains it.
#pragma once

#include <span>
#include <vector>

#include "base/random.h"
#include "engine/local_work.h"

namespace covey {

// Appends the rows of all its steps. `key` is that of its task.
inline void append_rows(const LocalWork& work, std::span<const int32_t> examples, bool shuffles,
                        RandomKey key, std::vector<int32_t>& order) {
  const auto size = static_cast<int>(examples.size());
  RandomStream shuffler(derive(key, "shuffle"));
  for (const size_t end = order.size() + work.row_count(size); order.size() < end;) {
    const size_t epoch_end = std::min(end, order.size() + work.epoch_rows(size));
    order.insert(order.end(), examples.begin(), examples.end());
    if (shuffles) shuffler.shuffle(std::span(order).last(examples.size()));
    order.resize(epoch_end);
  }
}

// In the place of a task's key. It is the same at each evaluation, so that scores differ only as the models
// do.
inline RandomKey finetuning_key(uint64_t seed, const std::string& client) {
  return derive(seed_key(seed, "finetune"), client);
}

}  // namespace covey
