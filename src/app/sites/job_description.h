// What a job would read, compute and send at a site, for the operator who is to approve it.
#pragma once

#include "net/terms.h"

namespace covey {

// It reads none of the site's data, and trusts nothing in the plan.
std::string describe_job_at(const SiteFile& site, const net::Plan& plan, int64_t graph_bytes);

}  // namespace covey
