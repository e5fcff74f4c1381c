// Queues each instruction's kernel on the GPU.
#pragma once

#include <map>
#include <span>
#include <string>

#include "engine/cuda/matmul_launch.h"
#include "engine/server_step.h"
#include "gpu/stream.h"

namespace covey::cuda {

// A launch with its kernel found and its arguments worked out, so that queueing it costs one driver call.
using Launch = std::function<void()>;
using Launches = std::vector<Launch>;

class Launcher {
 public:
  // The stream must outlive the launcher, and the launcher its launches.
  Launcher(gpu::Stream& stream, const void* kernel_image);

  Launches prepare(std::span<const Instruction> program, const Coverage& coverage, const Tuning& tuning);
  Launch prepare_advance(const Coverage& coverage);
  Launch prepare_server_step(const ServerStep& step);

 private:
  struct Builder;

  struct Kernel {
    gpu::Handle handle = nullptr;
    int shared_bytes = -1;  // the most that has been asked for
  };

  template <class Argument>
  Launch bind(const std::string& kernel, gpu::Grid grid, const Argument& argument, int threads = kThreads,
              int shared_bytes = 0);

  // Enough blocks for `items` threads' work for each client, but no more than the GPU can use.
  gpu::Grid grid_for(int64_t items, int clients) const;

  gpu::Stream& stream_;
  gpu::Owned module_;
  gpu::Owned partials_;
  std::map<std::string, Kernel> kernels_;
};

}  // namespace covey::cuda
