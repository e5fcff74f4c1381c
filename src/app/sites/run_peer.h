// `covey swarm`: one peer's part in a run that has no server.
#pragma once

#include "app/sites/peer_report.h"
#include "app/sites/swarm_files.h"
#include "swarm/peer.h"

namespace covey {

// Returns once the run has finished and the others have its model. With no `out`, the folder is
// runs/JOB-PEER.
void run_peer(const SwarmFiles& files, const swarm::PeerSetup& setup, const std::optional<Path>& out,
              const PeerObserver& observer);

}  // namespace covey
