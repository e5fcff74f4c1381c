#include "engine/cuda/launches.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "engine/work_log.h"

namespace covey::cuda {
namespace {

using Instructions = std::span<const Instruction>;

// Enough blocks for `items` threads' work for each client, but no more than the GPU can use.
gpu::Grid grid_for(int64_t items, int clients, const Target& target) {
  const int64_t most = ceil_div(16 * target.multiprocessors, clients);
  return {static_cast<unsigned>(std::clamp<int64_t>(ceil_div(items, kThreads), 1, most)),
          static_cast<unsigned>(clients)};
}

template <class Op>
GridWalk<Op> grid_walk(Op op, const Target& target) {
  const Grid grid = op.grid();
  bool wide = Op::kWide && target.switches.on(Feature::Vectors) && grid.in_fours && grid.channels % 4 == 0;
  visit_refs(op, [&](const Ref& ref) { wide = wide && aligned_to_four(ref); });
  // Each member of a subgroup gets at least four turns.
  const int subgroup_bits =
      Op::kSubgroups ? std::clamp(static_cast<int>(std::bit_width(grid.depth / 8U)), 0, 5) : 0;
  return {
      op,   grid.images,  Divisor(grid.height), Divisor(grid.width), Divisor(grid.channels / (wide ? 4 : 1)),
      wide, subgroup_bits};
}

// Returns the instruction's grid.
template <class... Ops>
Grid set_stage(AnyWalk<Ops...>& stage, const Instruction& instruction, const Target& target) {
  Grid grid;
  int kind = 0;
  const auto set = [&](const auto* op) {
    if (op != nullptr) {
      const auto walk = grid_walk(*op, target);
      std::memcpy(stage.bytes, &walk, sizeof walk);
      stage.kind = kind;
      grid = op->grid();
    }
    ++kind;
  };
  (set(std::get_if<Ops>(&instruction)), ...);
  return grid;
}

std::vector<std::string> switches_around(const ProductLaunch& launch) {
  const MatMul& op = launch.arguments.op;
  std::vector<std::string> names{launch.kernel->name};
  if (launch.adds_apart) names.emplace_back(kAddPartsKernel);
  for (const auto& [is_used, feature] :
       {std::pair(launch.arguments.parts > 1 && !launch.adds_apart, Feature::InlineParts),
        {op.pooling.of != Pooling::Of::Nothing,
         op.pooling.of == Pooling::Of::Output ? Feature::Pools : Feature::Unpooling},
        {op.epilogue.dropout.rate > 0, Feature::Dropout},
        {launch.arguments.sums.space != Space::None, Feature::BiasSums}}) {
    if (is_used) names.emplace_back(name_of(feature));
  }
  return names;
}

class LaunchPlanner {
 public:
  LaunchPlanner(const Coverage& coverage, const Target& target) : coverage_(coverage), target_(target) {}

  Launches take() { return std::move(launches_); }

  void add(const LaunchGroup& group) {
    using Kind = LaunchGroup::Kind;
    if (group.kind == Kind::ShortSums) return add_short_sums(group.instructions);
    if (group.kind == Kind::ImageStages) return add_image_stages(group.instructions);
    std::vector<ProductLaunch> chosen;
    for (const Product& product : products_of(group))
      chosen.push_back(choose_launch(product, coverage_, target_));
    if (chosen.empty()) {
      return add(std::visit([&](const auto& op) { return alone(op); }, group.instructions.front()),
                 group.instructions);
    }
    if (chosen.front().arguments.sums.space != Space::None)
      return add_product(chosen.front(), group.instructions);
    if (group.kind == Kind::Pair && can_pair(chosen.front(), chosen.back())) {
      return add_pair(chosen.front(), chosen.back(), group.instructions);
    }
    for (size_t index = 0; index < chosen.size(); ++index)
      add_product(chosen[index], group.instructions.subspan(index, 1));
  }

 private:
  void add(Launch launch, Instructions instructions) {
    launch.instructions = instructions;
    launches_.push_back(std::move(launch));
  }

  template <class Op>
  Launch for_each_client(const Op& op, int64_t items, int clients) const {
    return make_launch(Op::kName, grid_for(items, clients, target_), Arguments<Op>{coverage_.frame, op});
  }

  template <class Op>
  Launch alone(const Op& op) const {
    const int64_t batch = coverage_.frame.batch;
    const int slots = coverage_.slots;
    if constexpr (requires { op.grid(); }) {
      const GridWalk<Op> walk = grid_walk(op, target_);
      const int64_t points =
          int64_t{coverage_.bound(walk.images)} * walk.height.value * walk.width.value * walk.groups.value;
      Launch launch = make_launch(Op::kName, grid_for(points << walk.subgroup_bits, slots, target_),
                                  GridArguments<Op>{coverage_.frame, walk});
      launch.sizes = sizes_of(op, coverage_);
      if (walk.wide) launch.avoided_by = {name_of(Feature::Vectors)};
      return launch;
    } else if constexpr (std::is_same_v<Op, Gather>) {
      return for_each_client(op, batch * op.width, slots);
    } else if constexpr (std::is_same_v<Op, Pointwise>) {
      return for_each_client(op, ceil_div(int64_t{coverage_.bound(op.images)} * op.width, 4), slots);
    } else if constexpr (std::is_same_v<Op, Chain>) {
      Launch launch = for_each_client(op, ceil_div(batch * op.links[0].width, 4), slots);
      launch.avoided_by = {name_of(Feature::Chains)};
      return launch;
    } else if constexpr (std::is_same_v<Op, Scan> || std::is_same_v<Op, ScanGradient>) {
      return for_each_client(op, batch * kThreads, slots);
    } else if constexpr (std::is_same_v<Op, StartClient>) {
      return for_each_client(op, op.count / 4, slots);
    } else if constexpr (std::is_same_v<Op, FindPeak>) {
      return for_each_client(op, coverage_.bound(op.count) / 8, slots);
    } else if constexpr (std::is_same_v<Op, WeighHistory>) {
      return for_each_client(op, int64_t{coverage_.client_rows} * op.gradient_width, slots);
    } else if constexpr (std::is_same_v<Op, SumUpdates>) {
      return for_each_client(op, op.total, 1);
    } else if constexpr (std::is_same_v<Op, CrossEntropy>) {
      Launch launch = for_each_client(op, 1, slots);
      launch.shared_bytes = kLossSharedBytes;
      return launch;
    } else {
      ensure(std::is_same_v<Op, SettleFactors>, "a product's kernel is chosen");
      return for_each_client(op, 1, 1);
    }
  }

  void add_image_stages(Instructions stages) {
    ImageStageArguments arguments{coverage_.frame, 1, 0, {}};
    Extent images;
    int values = 1;
    for (const Instruction& stage : stages) {
      const Grid grid = set_stage(arguments.stages[arguments.count++], stage, target_);
      images = grid.images;
      values = std::max(values, grid.height * grid.width * grid.channels);
    }
    // Enough for each thread to have four values.
    arguments.images_per_block = ceil_div(4 * kThreads, values);
    const gpu::Grid grid{static_cast<unsigned>(ceil_div(coverage_.bound(images), arguments.images_per_block)),
                         static_cast<unsigned>(coverage_.slots)};
    add_joined(Feature::ImageStages, make_launch("image_stages", grid, arguments), stages);
    launches_.back().sizes =
        fmt::format("{} x {}, {} stages", coverage_.bound(images), values, stages.size());
  }

  void add_short_sums(Instructions sums) {
    ShortSumArguments arguments{coverage_.frame, {}};
    gpu::Grid grid{1, 0, static_cast<unsigned>(coverage_.slots)};
    for (const Instruction& instruction : sums) {
      const auto& op = std::get<MatMul>(instruction);
      const MatMulArguments own = arguments_of(op, coverage_, target_);
      arguments.sums[grid.y++] = {
          op.b.ref, op.out, op.epilogue, op.k, op.n.size, op.b.channels, own.b.wide && own.wide_out};
      grid.x = std::max<unsigned>(grid.x, ceil_div(op.n.size, kSumColumns));
    }
    add_joined(Feature::ShortSums, make_launch("short_sums", grid, arguments, kSumSharedBytes), sums);
    launches_.back().sizes = fmt::format("{} sums", sums.size());
  }

  void add_joined(Feature feature, Launch launch, Instructions instructions) {
    launch.avoided_by.insert(launch.avoided_by.begin(), name_of(feature));
    add(std::move(launch), instructions);
  }

  // Launches take their room in turn, so that neighbours can run side by side.
  int64_t take_partial_units(int64_t units) {
    if (next_unit_ + units > target_.partial_units()) next_unit_ = 0;
    return std::exchange(next_unit_, next_unit_ + units);
  }

  MatMulArguments with_partials(const ProductLaunch& product, int64_t first_unit) const {
    MatMulArguments arguments = product.arguments;
    if (target_.partials == nullptr) return arguments;
    arguments.partials = target_.partials + first_unit * kPartialUnitFloats;
    if (!product.adds_apart) arguments.tickets = target_.tickets + first_unit;
    return arguments;
  }

  void describe(const ProductLaunch& product, Launch& launch) const {
    const MatMulArguments& arguments = product.arguments;
    launch.threads = product.kernel->threads();
    launch.avoided_by = switches_around(product);
    launch.sizes = sizes_of(arguments.op, coverage_);
    if (arguments.op.scope == MatMul::Scope::Cohort) launch.sizes += ", stacked";
    if (arguments.parts > 1) launch.sizes += fmt::format(", {} parts", arguments.parts);
  }

  void add_product(const ProductLaunch& product, Instructions instructions) {
    const int64_t first_unit = take_partial_units(product.partial_units());
    const MatMulArguments arguments = with_partials(product, first_unit);
    const auto add_with_room = [&](Launch launch, Launch::Role role) {
      launch.role = role;
      launch.first_partial_unit = first_unit;
      launch.partial_units = product.partial_units();
      add(std::move(launch), instructions);
    };
    Launch launch = make_launch(product.kernel->name, product.grid, arguments, product.fit.shared_bytes);
    describe(product, launch);
    add_with_room(std::move(launch), product.adds_apart ? Launch::Role::LeavesParts : Launch::Role::Whole);
    if (!product.adds_apart) return;
    const int64_t items = int64_t{arguments.rows} / arguments.op.pooling.rows_merged() * arguments.columns /
                          (arguments.wide_out ? 4 : 1);
    const gpu::Grid grid{grid_for(items, static_cast<int>(product.grid.z), target_).x, 1, product.grid.z};
    add_with_room(make_launch(kAddPartsKernel, grid, arguments), Launch::Role::AddsParts);
  }

  bool can_pair(const ProductLaunch& first, const ProductLaunch& second) const {
    return first.kernel->name.starts_with("matmul_mma_32x64_k") &&
           second.kernel->name == "matmul_mma_32x64_kk" && !first.adds_apart && !second.adds_apart &&
           first.partial_units() + second.partial_units() <= target_.partial_units();
  }

  void add_pair(const ProductLaunch& first, const ProductLaunch& second, Instructions instructions) {
    const auto blocks = [](const gpu::Grid& grid) { return grid.x * grid.y * grid.z; };
    const int64_t units = first.partial_units() + second.partial_units();
    const int64_t first_unit = take_partial_units(units);
    const PairArguments arguments{with_partials(first, first_unit),
                                  with_partials(second, first_unit + first.partial_units()),
                                  static_cast<int>(blocks(first.grid))};
    Launch launch = make_launch(first.kernel->b_k_contiguous ? "pair_mma_32x64_kk" : "pair_mma_32x64_kn",
                                {blocks(first.grid) + blocks(second.grid)}, arguments,
                                std::max(first.fit.shared_bytes, second.fit.shared_bytes));
    describe(first, launch);
    launch.first_partial_unit = first_unit;
    launch.partial_units = units;
    add_joined(Feature::Pairs, std::move(launch), instructions);
  }

  const Coverage& coverage_;
  const Target& target_;
  Launches launches_;
  int64_t next_unit_ = 0;
};

}  // namespace

Launches plan_launches(Instructions program, const Coverage& coverage, const Target& target) {
  LaunchPlanner planner(coverage, target);
  for (const LaunchGroup& group : launch_groups(program, coverage.frame.batch, target.switches))
    planner.add(group);
  return planner.take();
}

Launches plan_step(Instructions step, const Coverage& coverage, const Target& target) {
  Launches launches = plan_launches(step, coverage, target);
  launches.push_back(make_launch("advance_clients", grid_for(coverage.slots, 1, target),
                                 AdvanceArguments{coverage.frame, coverage.slots}));
  return launches;
}

Launch plan_server_step(const ServerStep& step, const Target& target) {
  return make_launch("step_server", grid_for(step.count, 1, target), step);
}

std::vector<Product> products_of(const LaunchGroup& group) {
  using Kind = LaunchGroup::Kind;
  const auto* first = std::get_if<MatMul>(&group.instructions.front());
  if (first == nullptr || group.kind == Kind::ShortSums) return {};
  if (group.kind == Kind::Single) return {{*first}};
  const auto& second = std::get<MatMul>(group.instructions.back());
  return {{*first, group.kind == Kind::ProductWithSums ? &second : nullptr}, {second}};
}

}  // namespace covey::cuda
