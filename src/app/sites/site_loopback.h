// `--loopback` for a site's file. `identity` gives the site its name, if it holds a certificate.
#pragma once

#include "app/loopback.h"
#include "app/sites/swarm_files.h"

namespace covey {

// With no `job_file`, the smallest job that fits the site is tried.
LoopbackResult loop_back_site(const SiteFile& site, const std::optional<Path>& identity,
                              const std::optional<Path>& job_file);

LoopbackResult loop_back_peer(const SwarmFiles& files, const std::optional<Path>& identity);

}  // namespace covey
