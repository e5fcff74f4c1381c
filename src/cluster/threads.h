// Ranks that are threads of this process, one for each GPU.
#pragma once

#include <memory>

#include "cluster/group.h"

namespace covey::cluster {

// Each rank's end, by rank.
std::vector<std::unique_ptr<Group>> connect_threads(int count);

}  // namespace covey::cluster
