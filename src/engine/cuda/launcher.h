// Finds launches' kernels, and queues them on the GPU.
#pragma once

#include <map>
#include <string>

#include "engine/cuda/launch_order.h"
#include "gpu/stream.h"

namespace covey::cuda {

class Launcher {
 public:
  // The stream must outlive the launcher.
  Launcher(gpu::Stream& stream, const void* kernel_image);

  // As `Target::resident_blocks`.
  int resident_blocks(const std::string& kernel, int threads, int shared_bytes);

  // Queueing it then costs one driver call. It points into the launch.
  gpu::KernelCall call_of(const Launch& launch);

  void enqueue(const Launch& launch) { stream_.launch(call_of(launch)); }

  // For `Stream::replay`.
  gpu::Owned make_graph(const Launches& launches, const Dependencies& dependencies);

  // Runs them one after another, and returns each one's seconds by the GPU's own clock.
  std::vector<double> time_each(const Launches& launches);

  // Of them together, the least of a few runs.
  double time_repeats(const Launches& launches);

 private:
  struct Kernel {
    gpu::Handle handle = nullptr;
    int shared_bytes = -1;  // the most that has been asked for
  };

  gpu::Handle find(const std::string& kernel, int shared_bytes);

  gpu::Stream& stream_;
  gpu::Owned module_;
  std::map<std::string, Kernel> kernels_;
};

// By the GPU's clock, of the work that `enqueue` queues. Waits for it.
double time_queued(const gpu::Stream& stream, const std::function<void()>& enqueue);

}  // namespace covey::cuda
