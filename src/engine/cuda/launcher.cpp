#include "engine/cuda/launcher.h"

#include <algorithm>
#include <bit>

#include "engine/launch_groups.h"

namespace covey::cuda {
namespace {

template <class Op>
GridWalk<Op> grid_walk(Op op) {
  const Grid grid = op.grid();
  bool wide = Op::kWide && grid.in_fours && grid.channels % 4 == 0;
  op.refs([&](const Ref& ref) { wide = wide && aligned_to_four(ref); });
  // Each member of a crew gets at least four turns.
  const int crew_bits = Op::kCrew ? std::clamp(static_cast<int>(std::bit_width(grid.depth / 8U)), 0, 5) : 0;
  return {
      op,   grid.images, Divisor(grid.height), Divisor(grid.width), Divisor(grid.channels / (wide ? 4 : 1)),
      wide, crew_bits};
}

}  // namespace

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
  void operator()(const Op& op) {
    const GridWalk<Op> walk = grid_walk(op);
    const int64_t sites =
        int64_t{coverage.bound(walk.images)} * walk.height.value * walk.width.value * walk.groups.value;
    launches.push_back(launcher.bind(Op::kName, launcher.grid_for(sites << walk.crew_bits, coverage.slots),
                                     GridArguments<Op>{coverage.frame, walk}));
  }

  template <class Cells, class Pools, class Values>
  void join_stages(LaunchGroup stages) {
    const NormShape& shape = std::get<Values>(stages.back()).shape;
    // Enough for each thread to have four values.
    const int images_per_block = ceil_div(4 * kThreads, shape.values());
    NormArguments<Cells, Pools, Values> arguments{coverage.frame,
                                                  {},
                                                  grid_walk(std::get<Pools>(stages.end()[-2])),
                                                  grid_walk(std::get<Values>(stages.back())),
                                                  images_per_block};
    if (const auto* cells = std::get_if<Cells>(&stages.front())) arguments.cells = grid_walk(*cells);
    const gpu::Grid grid{static_cast<unsigned>(ceil_div(coverage.bound(shape.images), images_per_block)),
                         static_cast<unsigned>(coverage.slots)};
    launches.push_back(launcher.bind(joined_kernel(stages), grid, arguments));
  }

  void join_sums(LaunchGroup sums) {
    ShortSumArguments arguments{coverage.frame, {}};
    gpu::Grid grid{1, 0, static_cast<unsigned>(coverage.slots)};
    for (const Instruction& instruction : sums) {
      const auto& op = std::get<MatMul>(instruction);
      const MatMulLaunch alone = plan_launch(op, coverage, tuning);
      const bool wide = alone.arguments.b.wide && alone.arguments.wide_out;
      arguments.sums[grid.y++] = {op.b.ref, op.out, op.epilogue, op.k, op.n.size, op.b.channels, wide};
      grid.x = std::max(grid.x, alone.grid.x);
    }
    launches.push_back(launcher.bind(joined_kernel(sums), grid, arguments, kThreads, kSumSharedBytes));
  }

  void add(LaunchGroup group) {
    if (group.size() == 1) return std::visit(*this, group.front());
    if (std::holds_alternative<MatMul>(group.back())) return join_sums(group);
    if (std::holds_alternative<Normalize>(group.back())) {
      return join_stages<CellMoments, PoolMoments, Normalize>(group);
    }
    join_stages<CellGradients, PoolGradients, NormalizeGradient>(group);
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
  for (const LaunchGroup group : launch_groups(program, coverage.frame.batch)) builder.add(group);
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
