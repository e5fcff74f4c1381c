// Chooses where a job runs. Nothing falls back to the CPU without saying so.
#pragma once

#include <memory>
#include <string>

#include "engine/device.h"
#include "job/job.h"

namespace covey {

struct OpenDevice {
  std::unique_ptr<Device> device;
  std::string precision;  // never "auto"
};

// `wanted` is auto, cpu or cuda. A GPU has passed its check against the CPU by the time that it is returned.
OpenDevice open_device(const std::string& wanted, const Job& job);

}  // namespace covey
