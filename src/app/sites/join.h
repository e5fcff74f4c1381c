// `covey site`: trains for a server, on local data.
#pragma once

#include <functional>

#include "app/options.h"
#include "net/terms.h"

namespace covey {

struct SiteObserver {
  std::function<void(const net::Task&, const net::Answer&)> after_task;
  std::function<void(int rounds, const Path& final_model)> after_job;
};

// Returns when the job has ended, and with `options.stays` only by throwing.
void join_server(const SiteFile& site, const SiteOptions& options, const SiteObserver& observer);

}  // namespace covey
