#include "federation/training_record.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "base/units.h"

namespace covey {
namespace {

// A warm-up may start at a rate of 0, and one empty client can make a round's only loss a NaN.
constexpr int kRoundsOfPatience = 5;

// The one that is being written, and the two on the disk.
constexpr size_t kLiveCheckpoints = 3;

}  // namespace

TrainingRecord TrainingRecord::starting_after(int round) {
  return {.round = round, .since = round, .checkpoints = {round}, .has_changed_weights = round > 0};
}

void TrainingRecord::add_round(int number, const std::vector<std::string>& counted, const Metrics& train) {
  round = number;
  for (const std::string& client : counted) last_counted[client] = number;
  rounds_with_nan_loss = train.has_only_nan_losses() ? rounds_with_nan_loss + 1 : 0;
}

void TrainingRecord::add_checkpoint() {
  if (checkpoints.empty() || checkpoints.back() != round) checkpoints.push_back(round);
  if (checkpoints.size() > kLiveCheckpoints) checkpoints.erase(checkpoints.begin());
}

Standing TrainingRecord::standing_of(const std::string& client) const {
  return {last_counted.contains(client) ? last_counted.at(client) : since, checkpoints};
}

std::string TrainingRecord::lack_of_learning(bool is_over) const {
  const int enough = is_over ? std::min(round, kRoundsOfPatience) : kRoundsOfPatience;
  std::vector<std::string> symptoms;
  if (rounds_with_nan_loss > 0 && rounds_with_nan_loss >= enough) {
    symptoms.push_back(fmt::format("every loss was NaN or infinite in the last {}",
                                   format_count(rounds_with_nan_loss, "round")));
  }
  if (round > 0 && round >= enough && !has_changed_weights) {
    symptoms.push_back("no weight changed in " + format_count(round, "round"));
  }
  return join(symptoms, ", and ");
}

}  // namespace covey
