#include "engine/cuda/launcher.h"

#include <algorithm>
#include <bit>

namespace covey::cuda {

template <class Argument>
Launch Launcher::bind(const std::string& kernel, gpu::Grid grid, const Argument& argument, int threads,
                      int shared_bytes) {
  Kernel& found = kernels_[kernel];
  if (shared_bytes > found.shared_bytes) {
    found = {stream_.find_kernel(module_, kernel.c_str(), shared_bytes), shared_bytes};
  }
  return [this, handle = found.handle, grid, threads, shared_bytes, copy = argument]() mutable {
    stream_.launch(handle, grid, threads, shared_bytes, &copy);
  };
}

// One overload for all grid instructions, and one for each of the others.
struct Launcher::Builder {
  Launcher& launcher;
  const Coverage& coverage;
  const Tuning& tuning;
  Launches launches;

  template <class Op>
  void for_each_client(const Op& op, int64_t items) {
    launches.push_back(launcher.bind(Op::kName, launcher.grid_for(items, coverage.slots),
                                     Arguments<Op>{coverage.frame, op}));
  }

  template <class Op>
  void operator()(Op op) {
    const Grid grid = op.grid();
    bool wide = Op::kWide && grid.in_fours && grid.channels % 4 == 0;
    op.refs([&](const Ref& ref) { wide = wide && aligned_to_four(ref); });
    const int groups = grid.channels / (wide ? 4 : 1);
    // Each member of a crew gets at least four turns.
    const int crew_bits = Op::kCrew ? std::clamp(static_cast<int>(std::bit_width(grid.depth / 8U)), 0, 5) : 0;
    const int64_t sites = int64_t{coverage.bound(grid.images)} * grid.height * grid.width * groups;
    launches.push_back(
        launcher.bind(Op::kName, launcher.grid_for(sites << crew_bits, coverage.slots),
                      GridArguments<Op>{coverage.frame, op, grid.images, Divisor(grid.height),
                                        Divisor(grid.width), Divisor(groups), wide, crew_bits}));
  }

  int64_t batch() const { return coverage.frame.batch; }

  void operator()(const Gather& op) { for_each_client(op, batch() * op.width); }
  void operator()(const Pointwise& op) { for_each_client(op, ceil_div(batch() * op.width, 4)); }
  void operator()(const StartClient& op) { for_each_client(op, op.count / 4); }
  void operator()(const FindPeak& op) { for_each_client(op, coverage.bound(op.count) / 8); }

  void operator()(const WeighHistory& op) {
    for_each_client(op, int64_t{coverage.client_rows} * op.gradient_width);
  }

  void operator()(const CrossEntropy& op) {
    launches.push_back(launcher.bind(CrossEntropy::kName, {1, static_cast<unsigned>(coverage.slots)},
                                     Arguments<CrossEntropy>{coverage.frame, op}, kThreads,
                                     kLossSharedBytes));
  }

  void operator()(const SumUpdates& op) {
    launches.push_back(launcher.bind(SumUpdates::kName, launcher.grid_for(op.total, 1),
                                     Arguments<SumUpdates>{coverage.frame, op}));
  }

  void operator()(const MatMul& op) {
    MatMulLaunch launch = plan_launch(op, coverage, tuning);
    MatMulArguments& arguments = launch.arguments;
    arguments.partials = static_cast<float*>(launcher.partials_.get());
    launches.push_back(
        launcher.bind(launch.kernel, launch.grid, arguments, launch.threads, launch.shared_bytes));
    if (arguments.parts == 1) return;
    const int64_t items =
        int64_t{arguments.rows} / op.pooling.rows_merged() * arguments.columns / (arguments.wide_out ? 4 : 1);
    const gpu::Grid grid{launcher.grid_for(items, static_cast<int>(launch.grid.z)).x, 1, launch.grid.z};
    launches.push_back(launcher.bind("matmul_add_parts", grid, arguments));
  }
};

Launcher::Launcher(gpu::Stream& stream, const void* kernel_image)
    : stream_(stream),
      module_(stream.load_module(kernel_image)),
      partials_(stream.allocate(Tuning{.multiprocessors = stream.gpu().multiprocessors}.partial_floats() *
                                int64_t{sizeof(float)})) {}

gpu::Grid Launcher::grid_for(int64_t items, int clients) const {
  const int64_t most = ceil_div(16 * stream_.gpu().multiprocessors, clients);
  return {static_cast<unsigned>(std::clamp<int64_t>(ceil_div(items, kThreads), 1, most)),
          static_cast<unsigned>(clients)};
}

Launches Launcher::prepare(std::span<const Instruction> program, const Coverage& coverage,
                           const Tuning& tuning) {
  Builder builder{*this, coverage, tuning, {}};
  for (const Instruction& instruction : program) std::visit(builder, instruction);
  return std::move(builder.launches);
}

Launch Launcher::prepare_advance(const Coverage& coverage) {
  return bind("advance_clients", grid_for(coverage.slots, 1),
              AdvanceArguments{coverage.frame, coverage.slots});
}

Launch Launcher::prepare_server_step(const ServerStep& step) {
  return bind("step_server", grid_for(step.count, 1), step);
}

}  // namespace covey::cuda
