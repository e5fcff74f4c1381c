#include "app/evaluate.h"
#include "base/units.h"
#include "cli/commands.h"
#include "cli/results.h"

namespace covey {

void eval_command(const JobOptions& options, const Path& weights_file, bool json) {
  const Score score = evaluate_weights(options, weights_file);
  if (json) return fmt::print("{}\n", score_json(score));
  print_score(score, "test", "", " on " + format_count(score.count, "example"));
}

}  // namespace covey
