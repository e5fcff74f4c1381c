// `--loopback` for a site's file.
#pragma once

#include "job/site_file.h"

namespace covey {

// `shared` is the federation's job. With none, the smallest that fits the site is tried.
void loop_back_site(const SiteFile& site, const std::optional<Path>& identity, std::optional<Job> shared);

}  // namespace covey
