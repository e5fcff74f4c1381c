#include "engine/private_rows.h"

#include <bit>
#include <cstring>

#include "engine/workspace.h"
#include "federation/privacy/example_accounts.h"
#include "federation/privacy/secret_draws.h"
#include "model/instructions/private_steps.h"

namespace covey {

void draw_private_rows(const LocalSpec& local, const PrivateSteps& steps, std::span<const int32_t> examples,
                       int step_rows, Wave& wave, ClientNumbers& numbers) {
  Slot& slot = wave.slots.back();
  const auto size = static_cast<int>(examples.size());
  const int64_t batches = batches_in_epoch(local, size);
  const double rate = 1 / static_cast<double>(batches);
  // Keys are never kept, so a round that is run again has other batches and other noise.
  const SecretKey sampling_key = new_secret_key();
  // One more example moves the others to new rows, and so to new masks. Secret masks do not show that.
  slot.dropout_key = std::bit_cast<std::array<RandomKey, 4>>(new_secret_key())[0];
  for (int step = 0; size > 0 && step < private_steps_in_round(local, batches); ++step) {
    const std::vector<int> drawn = draw_poisson_cohort(size, rate, sampling_key, step);
    for (const int example : drawn) wave.order.push_back(examples[example]);
    if (drawn.empty()) wave.order.push_back(examples.front());
    // Its steps are as equal as can be.
    for (int left = std::max(static_cast<int>(drawn.size()), 1); left > 0; ++slot.steps) {
      const int rows = ceil_div(left, ceil_div(left, step_rows));
      slot.steps == 0 ? slot.rows = rows : wave.marks.back() += rows * kNextRow;
      slot.examples += rows;
      wave.marks.resize(slot.first + slot.examples);
      left -= rows;
    }
    wave.marks.back() = kEndsBatch | (drawn.empty() ? kStandsIn : 0);
  }
  const double share = 1 / (rate * std::max(size, 1));
  numbers.clip = static_cast<float>(steps.clip);
  numbers.share = static_cast<float>(share);
  numbers.deviation = static_cast<float>(steps.noise_multiplier * steps.clip * share);
  std::memcpy(numbers.key, new_secret_key().data(), sizeof numbers.key);
}

}  // namespace covey
