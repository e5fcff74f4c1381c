// Ranks that are processes, started by mpirun or srun.
#pragma once

#include "cluster/group.h"

namespace covey::cluster {

// Null unless a launcher started several ranks. Throws bad input if it did, and MPI cannot be used.
// At rank 0, a wait throws soon after a stop signal, since the rank that it waits for may be dead.
Group* join_launched_ranks();

// The last thing that the process does. If a wait was given up, it ends the other ranks too.
void leave_launched_ranks(int exit_status);

}  // namespace covey::cluster
