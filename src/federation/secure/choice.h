// Whether a job's updates are masked.
#pragma once

#include "job/job.h"

namespace covey {

// Either of two sites could take its own update from their sum.
constexpr int kFewestMasked = 3;

// Each site draws a mask for every other.
constexpr int kMostMasked = 1000;

// Of a job with sites: why its updates go in the clear. Empty if they are masked. Throws bad input if they
// cannot be, and the job says that they must.
std::string why_clear(const Job& job);

inline bool is_masked(const Job& job) {
  return job.has_sites() && why_clear(job).empty();
}

// How many of a roster must agree on its survivors, and can then unmask their sum. With over two thirds, no
// lists that sites sign once each can be combined to leave one site's update.
inline int threshold_for(int roster) {
  return std::max(kFewestMasked, 2 * roster / 3 + 1);
}

}  // namespace covey
