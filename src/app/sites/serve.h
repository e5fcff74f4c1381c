// `covey server`: one run whose clients are real sites.
#pragma once

#include "app/observers.h"
#include "app/options.h"
#include "net/server/server_endpoint.h"

namespace covey {

// Returns once the sites have had the final model. Throws whatever ends the run early.
void serve(const ServerOptions& options, const net::Hosting& hosting, const RunObserver& observer,
           const ResultObserver& finished);

}  // namespace covey
