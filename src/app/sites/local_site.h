// A site or a peer that takes tasks: what it allows and tells the server, around the trainer that a
// simulation would use.
#pragma once

#include "net/client/site_trainer.h"
#include "net/gate/budget_ledger.h"

namespace covey {

// Reads the site's data or starts its program, so that a fault shows before any round. A program's log and
// state go in `folder`. `ledger` is null unless the site has a budget. Throws a Misfit if the site does not
// fit the job.
std::unique_ptr<net::SiteTrainer> open_site(Job job, const SiteFile& site, const net::Plan& plan,
                                            const Path& folder, net::BudgetLedger* ledger);

}  // namespace covey
