// What `covey status` shows of a swarm.
#pragma once

#include "swarm/replica.h"

namespace covey::swarm {

// `held` may be null.
net::Overview overview_of(const Job& job, const View& view, const State* held);

}  // namespace covey::swarm
