// A site that trains with its own program.
#pragma once

#include "net/client/site_trainer.h"

namespace covey {

// The program's log and state go in `folder`. It is started at once, so that a fault shows before any round.
std::unique_ptr<net::SiteTrainer> make_program_site(Job job, const SiteFile& site, const net::Plan& plan,
                                                    const Path& folder);

}  // namespace covey
