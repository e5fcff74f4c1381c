#include "federation/secure/choice.h"

#include "base/text.h"
#include "base/units.h"
#include "federation/algorithm.h"
#include "federation/quorum.h"

namespace covey {
namespace {

std::string obstacle_to_masking(const Job& job) {
  const int cohort = job.cohort.value_or(job.clients.count);
  if (const int counted = Quorum(job.round, cohort).needed(); counted < kFewestMasked) {
    return fmt::format("a round may count as few as {} (`{}`), and a mask needs {}",
                       format_count(counted, "site"),
                       counted < cohort ? "round.quorum"
                       : job.cohort     ? "cohort"
                                        : "clients",
                       kFewestMasked);
  }
  if (job.clients.count > kMostMasked) return fmt::format("`clients` lists over {} sites", kMostMasked);
  if (job.round.buffer > 0) return "`round.buffer` takes each update as it comes";
  if (job.compression.is_on()) return "`compress` leaves no room for masks";
  if (job.server.is_robust())
    return fmt::format("`server.aggregate: {}` must see each update", job.server.aggregate);
  if (!make_algorithm(job)->traits().allows_masking)
    return "the server's part of its `algorithm` may read each site's own message or loss";
  return "";
}

}  // namespace

std::string why_clear(const Job& job) {
  if (job.secure == false) return "the job has `secure: false`";
  std::string obstacle = obstacle_to_masking(job);
  if (obstacle.empty() || !job.secure) return obstacle;
  throw job.error("secure", "cannot be had, since " + obstacle, "change that, or remove `secure`");
}

}  // namespace covey
