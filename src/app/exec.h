// `covey exec`: any command, on a leased GPU and in a repaired environment.
#pragma once

#include "app/options.h"

namespace covey {

// Returns only by throwing: the command takes this process's place.
void exec_with_lease(const ExecOptions& options);

}  // namespace covey
