#include "job/round_spec.h"

#include "base/text.h"
#include "base/units.h"
#include "job/section.h"

namespace covey {

RoundSpec parse_round(const Section& job, std::optional<int> default_quorum) {
  const Section round = job.section("round", {"quorum", "grace", "deadline"});
  const auto duration = [&](const std::string& key, const char* fallback) {
    const std::string text = round.text(key, fallback);
    const std::optional<double> seconds = parse_duration(text);
    if (!seconds) {
      throw round.error(key, fmt::format("expected a length of time, found {}", in_quotes(text)),
                        "write, for example, 500ms, 30s, 10m or 1h30m");
    }
    return *seconds;
  };
  RoundSpec spec;
  if (round.text("quorum", default_quorum ? std::to_string(*default_quorum) : "all") != "all") {
    spec.quorum = round.integer("quorum", 1, kLargestCount, default_quorum);
  }
  spec.grace = duration("grace", "30s");
  spec.deadline = duration("deadline", "1h");
  if (spec.deadline == 0) {
    throw round.error("deadline", "must be above 0", "for no limit in effect, write 365d");
  }
  return spec;
}

}  // namespace covey
