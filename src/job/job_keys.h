// The tables of keys. They are made on first use, and any thread may read them.
#pragma once

#include "job/job_key.h"

namespace covey {

const JobKeys& job_keys();
const JobKeys& site_keys();

}  // namespace covey
