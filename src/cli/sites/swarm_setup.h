// From `covey swarm`'s flags and files to the values that a peer runs with.
#pragma once

#include "cli/sites/commands.h"
#include "swarm/peer.h"
#include "workers/messages.h"

namespace covey {

struct SwarmFiles {
  Document job;
  SiteFile site;
};

// With each --set applied to the file that has its key.
SwarmFiles read_swarm_files(const SwarmOptions& options);

// By the flag, or by Swarm Learning's variable.
bool is_loopback(const SwarmOptions& options, const SiteFile& site);

swarm::PeerSetup peer_setup(const SwarmOptions& options, const SiteFile& site);

// Fills in what the job leaves unsaid, and warns of what it overrules.
void grant_wishes(const workers::SwarmWishes& wishes, const SwarmFiles& files, Job& job);

}  // namespace covey
