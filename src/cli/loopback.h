// `--loopback`: one client trains once, nothing is merged or kept, and the result says whether a GPU did it.
#pragma once

#include "job/job.h"

namespace covey {

void loopback(Job& job, const std::string& device);

}  // namespace covey
