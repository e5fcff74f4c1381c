// The batches of DP-SGD. Each takes each of the client's examples by chance, and in secret.
#pragma once

#include <cmath>
#include <span>
#include <vector>

#include "federation/privacy/secret_stream.h"
#include "job/local_spec.h"
#include "model/instructions/weights.h"

namespace covey {

struct Wave;

struct PrivateSteps {
  double clip = 1;
  double noise_multiplier = 1;
};

// For a client that expects at most `rows`. Counting the rows that stand in for empty batches, the chance of
// more is below 1e-20.
inline int64_t most_private_rows(int64_t rows) {
  return 2 * rows + 10 * static_cast<int64_t>(std::sqrt(rows)) + 64;
}

// Gives the wave's last client the rows of all its batches, in steps of up to `step_rows`, and fills in its
// numbers.
void draw_private_rows(const LocalSpec& local, const PrivateSteps& steps, std::span<const int32_t> examples,
                       int step_rows, Wave& wave, ClientNumbers& numbers);

}  // namespace covey
