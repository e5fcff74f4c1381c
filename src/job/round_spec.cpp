#include "job/round_spec.h"

#include "base/text.h"
#include "base/units.h"
#include "job/section.h"

namespace covey {

RoundSpec parse_round(const Section& job, std::optional<int> default_quorum) {
  const Section round = job.section("round");
  const auto duration = [&](const std::string& key) {
    const std::string text = round.text(key);
    const std::optional<double> seconds = parse_duration(text);
    if (!seconds) {
      throw round.error(key, fmt::format("expected a length of time, found {}", in_quotes(text)),
                        "write, for example, 500ms, 30s, 10m or 1h30m");
    }
    return *seconds;
  };
  RoundSpec spec;
  spec.quorum = round.integer_or_word("quorum", default_quorum);
  spec.grace = duration("grace");
  spec.deadline = duration("deadline");
  if (spec.deadline == 0) {
    throw round.error("deadline", "must be above 0", "for no limit in effect, write 365d");
  }
  if (round.has("buffer")) {
    spec.buffer = static_cast<int>(round.integer("buffer"));
    spec.staleness = round.number("staleness");
    if (round.has("quorum") && spec.quorum)
      throw round.error("quorum", "has no meaning beside round.buffer, which says when a round ends",
                        "remove one of them");
  } else if (round.has("staleness")) {
    throw round.error("staleness", "has no meaning without round.buffer", "set that, or remove this");
  }
  return spec;
}

Compression parse_compression(const Section& job) {
  if (!job.has("compress")) return {};
  const Section compress = job.section("compress");
  if (compress.has("bits") == compress.has("top"))
    throw job.error("compress", "expected either `bits` or `top`",
                    "write compress: {bits: 8}, or {top: 0.01}");
  return compress.has("bits") ? Compression{.bits = static_cast<int>(compress.integer("bits"))}
                              : Compression{.top = compress.number("top")};
}

}  // namespace covey
