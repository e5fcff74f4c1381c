#include "engine/cuda/launcher.h"

#include <algorithm>

#include "gpu/graph.h"

namespace covey::cuda {

Launcher::Launcher(gpu::Stream& stream, const void* kernel_image)
    : stream_(stream), module_(stream.load_module(kernel_image)) {}

gpu::Handle Launcher::find(const std::string& kernel, int shared_bytes) {
  Kernel& found = kernels_[kernel];
  if (shared_bytes > found.shared_bytes)
    found = {stream_.find_kernel(module_, kernel.c_str(), shared_bytes), shared_bytes};
  return found.handle;
}

int Launcher::resident_blocks(const std::string& kernel, int threads, int shared_bytes) {
  if (shared_bytes > stream_.gpu().most_shared_bytes) return 0;
  return stream_.resident_blocks(find(kernel, shared_bytes), threads, shared_bytes);
}

gpu::KernelCall Launcher::call_of(const Launch& launch) {
  return {find(launch.kernel, launch.shared_bytes), launch.grid, launch.threads, launch.shared_bytes,
          launch.argument.data()};
}

gpu::Owned Launcher::make_graph(const Launches& launches, const Dependencies& dependencies) {
  gpu::GraphBuilder graph(stream_);
  std::vector<gpu::Handle> nodes;
  for (const Launch& launch : launches) {
    std::vector<gpu::Handle> after;
    for (const size_t earlier : dependencies[nodes.size()]) after.push_back(nodes[earlier]);
    nodes.push_back(graph.add_kernel(call_of(launch), after));
  }
  return graph.finish();
}

// In a graph, so that no launch waits for the host to queue it.
std::vector<double> Launcher::time_each(const Launches& launches) {
  std::vector<gpu::Owned> events;
  gpu::GraphBuilder builder(stream_);
  gpu::Handle last = builder.add_event(events.emplace_back(stream_.make_event()), {});
  for (const Launch& launch : launches) {
    gpu::Handle kernel = builder.add_kernel(call_of(launch), {&last, 1});
    last = builder.add_event(events.emplace_back(stream_.make_event()), {&kernel, 1});
  }
  const gpu::Owned graph = builder.finish();
  stream_.replay(graph);
  stream_.wait();
  std::vector<double> seconds;
  for (size_t end = 1; end < events.size(); ++end)
    seconds.push_back(stream_.seconds_between(events[end - 1], events[end]));
  return seconds;
}

double Launcher::time_repeats(const Launches& launches) {
  // A sample is long enough for the clock's grain and the graph's start not to matter.
  constexpr double kSampleSeconds = 300e-6;
  constexpr int kMostRepeats = 24;
  constexpr int kSamples = 3;
  const double once = time_queued(stream_, [&] {
    for (const Launch& launch : launches) enqueue(launch);
  });
  const int repeats = static_cast<int>(std::clamp<double>(kSampleSeconds / once, 1, kMostRepeats));
  Launches repeated;
  for (int repeat = 0; repeat < repeats; ++repeat)
    repeated.insert(repeated.end(), launches.begin(), launches.end());
  const gpu::Owned graph = make_graph(repeated, one_after_another(repeated.size()));
  double least = HUGE_VAL;
  for (int sample = 0; sample < kSamples; ++sample) {
    least = std::min(least, time_queued(stream_, [&] { stream_.replay(graph); }));
  }
  return least / repeats;
}

double time_queued(const gpu::Stream& stream, const std::function<void()>& enqueue) {
  const gpu::Owned start = stream.make_event();
  const gpu::Owned end = stream.make_event();
  stream.record(start);
  enqueue();
  stream.record(end);
  stream.wait();
  return stream.seconds_between(start, end);
}

}  // namespace covey::cuda
