// Which GPUs a job's workers may lease, if any.
#pragma once

#include "gpu/requests.h"
#include "job/job.h"

namespace covey::workers {

struct GpuChoice {
  gpu::Monitor monitor{{}};
  std::optional<gpu::Request> request = {};  // empty if the workers lease nothing

  // The machine seems to have a GPU that Covey cannot see. The program may have a driver of its own for it.
  bool is_left_to_program = false;

  bool gives_none() const { return !request && !is_left_to_program; }
};

// `device` is auto, cpu or cuda. Says so if the workers get no GPU, and throws bad input if they must have
// one.
GpuChoice choose_gpus(const Job& job, const std::string& device);

// What `covey gpus` shows for a client's lease.
std::string lease_label(const Job& job, int client);

}  // namespace covey::workers
