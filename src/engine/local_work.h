// How much a client trains in a round.
#pragma once

#include <algorithm>
#include <cstdint>

#include "base/portable.h"

namespace covey {

struct LocalWork {
  int batch = 1;
  int epochs = 1;
  int steps = 0;        // if not 0, it stands in for `epochs`
  int least_batch = 1;  // an epoch's last batch is skipped if it is smaller

  // Each is for a client of this many examples.
  int epoch_rows(int examples) const {
    return examples - (examples % batch < least_batch ? examples % batch : 0);
  }

  int64_t step_count(int examples) const {
    if (epoch_rows(examples) == 0) return 0;
    return steps != 0 ? steps : epochs * ceil_div(int64_t{epoch_rows(examples)}, batch);
  }

  int64_t row_count(int examples) const {
    const int64_t each_epoch = std::max<int64_t>(ceil_div(int64_t{epoch_rows(examples)}, batch), 1);
    return step_count(examples) / each_epoch * epoch_rows(examples) +
           step_count(examples) % each_epoch * batch;
  }

  // No client of at most this size has more rows.
  int64_t most_rows(int examples) const {
    return steps != 0 ? int64_t{steps} * std::min(batch, examples) : int64_t{epochs} * examples;
  }
};

}  // namespace covey
