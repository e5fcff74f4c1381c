#include "engine/cuda/matmul_launch.h"

#include <algorithm>
#include <bit>
#include <set>

#include "base/error.h"
#include "engine/cuda/product_estimate.h"

namespace covey::cuda {
namespace {

// A part shorter than this would spend longer being written and added than computed.
constexpr int kLeastPartDepth = 2 * kDepth;

bool whole_fours(const Extent& extent) {
  return extent.size % 4 == 0;
}

// Whether every run of four positions on the axis is four adjacent floats.
bool runs_in_fours(const Axis& axis) {
  if (axis.middle == 1 && axis.inner == 1) return axis.moves[0].channel == 1;
  return axis.moves[2].channel == 1 && axis.inner % 4 == 0;
}

Walk walk_of(const Axis& axis, const Operand& operand) {
  Walk walk{Divisor(axis.middle), Divisor(axis.inner), {}, {}, {}};
  for (int level = 0; level < 3; ++level) {
    walk.strides[level] = stride_of(axis.moves[level], operand.height, operand.width, operand.channels);
    walk.dy[level] = axis.moves[level].y;
    walk.dx[level] = axis.moves[level].x;
  }
  return walk;
}

// A copy may stop short at the end of k, but not at the end of the other index.
Source source_of(const Operand& operand, const Extent& free_extent, bool k_contiguous) {
  const bool runs =
      k_contiguous ? runs_in_fours(operand.summed) : runs_in_fours(operand.free) && whole_fours(free_extent);
  return {walk_of(operand.free, operand), walk_of(operand.summed, operand),
          runs && operand.channels % 4 == 0 && aligned_to_four(operand.ref)};
}

bool writes_in_fours(const MatMul& op) {
  const Epilogue& epilogue = op.epilogue;
  return whole_fours(op.n) && op.out_stride % 4 == 0 &&
         std::ranges::all_of(
             std::initializer_list<Ref>{op.out, epilogue.bias, epilogue.gate, epilogue.velocity,
                                        epilogue.anchor, op.pooling.choice},
             aligned_to_four);
}

// Some of every size, and the count that just fills the GPU.
std::set<int> part_counts(const ProductLaunch& whole, int k, const Target& target) {
  if (!target.switches.on(Feature::Parts) || whole.kernel->family == ProductKernel::Family::FirstLayer)
    return {1};
  const int64_t filling = int64_t{whole.resident} * target.multiprocessors / whole.grid.x / whole.grid.z;
  const auto most =
      static_cast<int>(std::clamp<int64_t>(std::min<int64_t>(k / kLeastPartDepth, 2 * filling + 2), 1, 64));
  std::set<int> counts;
  for (const int64_t count : {int64_t{1}, filling})
    counts.insert(static_cast<int>(std::clamp<int64_t>(count, 1, most)));
  for (const int count : {2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64}) counts.insert(std::min(count, most));
  return counts;
}

// The kernel's launch, before its sum is cut.
std::optional<ProductLaunch> whole_launch(const ProductKernel& kernel, const Product& product,
                                          const Coverage& coverage, const Target& target) {
  ProductLaunch launch{&kernel, arguments_of(product.op, coverage, target)};
  MatMulArguments& arguments = launch.arguments;
  arguments.stages = target.copies_asynchronously ? kernel.tile.stages : 1;
  const std::optional<KernelFit> fit = fit_kernel(kernel, coverage.bound(product.op.k), arguments);
  if (!fit) return std::nullopt;
  launch.fit = *fit;
  launch.resident = target.resident_blocks(kernel.name, kernel.threads(), fit->shared_bytes);
  if (launch.resident == 0) return std::nullopt;
  if (kernel.takes_sums() && product.sums != nullptr && writes_in_fours(*product.sums)) {
    arguments.sums = product.sums->out;
    arguments.sums_epilogue = product.sums->epilogue;
  }
  arguments.tiles_across = Divisor(ceil_div(arguments.columns, kernel.tile.columns));
  arguments.tiles = ceil_div(arguments.rows, kernel.tile.rows) * arguments.tiles_across.value;
  launch.grid = {static_cast<unsigned>(arguments.tiles), 1,
                 static_cast<unsigned>(product.op.scope == MatMul::Scope::Client ? coverage.slots : 1)};
  return launch;
}

// Keeps only those that are wanted, if any is.
void narrow(std::vector<ProductLaunch>& launches, const std::function<bool(const ProductLaunch&)>& wanted) {
  if (std::ranges::any_of(launches, wanted)) std::erase_if(launches, std::not_fn(wanted));
}

std::string text_of(const Operand& operand) {
  if (operand.plain) return runs_along_channels(operand.summed) ? "rows" : "columns";
  const Axis& pixels = runs_along_channels(operand.summed) ? operand.free : operand.summed;
  return fmt::format("{}x{} of {}x{}x{}", pixels.middle, pixels.inner, operand.height, operand.width,
                     operand.channels);
}

}  // namespace

bool aligned_to_four(const Ref& ref) {
  return std::bit_cast<uintptr_t>(ref.base) % 16 == 0 && ref.stride % 4 == 0;
}

int64_t ProductLaunch::partial_units() const {
  if (arguments.parts == 1) return 0;
  const int64_t floats = int64_t{arguments.parts} * arguments.partial_rows() * round_up(arguments.columns, 4);
  return std::max(ceil_div(floats * grid.z, kPartialUnitFloats), int64_t{grid.x} * grid.z);
}

MatMulArguments arguments_of(const MatMul& op, const Coverage& coverage, const Target& target) {
  MatMulArguments arguments{
      .frame = coverage.frame,
      .op = op,
      .a = source_of(op.a, op.m, is_a_k_contiguous(op)),
      .b = source_of(op.b, op.n, is_b_k_contiguous(op)),
      .wide_out = writes_in_fours(op),
      .rows = coverage.bound(op.m) * (op.scope == MatMul::Scope::Cohort ? coverage.slots : 1),
      .columns = coverage.bound(op.n),
      .batch = Divisor(coverage.frame.batch),
      .precision = target.precision};
  if (!target.switches.on(Feature::Vectors)) arguments.a.wide = arguments.b.wide = arguments.wide_out = false;
  return arguments;
}

std::vector<ProductLaunch> candidate_launches(const Product& product, const Coverage& coverage,
                                              const Target& target) {
  const Switches& switches = target.switches;
  const int k = coverage.bound(product.op.k);
  std::vector<ProductLaunch> launches;
  for (const ProductKernel& kernel : product_kernels()) {
    const auto whole =
        switches.allows(kernel.name) ? whole_launch(kernel, product, coverage, target) : std::nullopt;
    if (!whole) continue;
    const bool leaves_sums = product.sums != nullptr && whole->arguments.sums.space == Space::None;
    for (const int parts : part_counts(*whole, k, target)) {
      for (const bool apart : {false, true}) {
        ProductLaunch launch = *whole;
        launch.grid.y = launch.arguments.parts = parts;
        launch.adds_apart = apart;
        const bool is_allowed = apart ? parts > 1 && switches.allows(kAddPartsKernel)
                                      : parts == 1 || switches.on(Feature::InlineParts);
        if (!is_allowed || 4 * launch.partial_units() > 3 * target.partial_units()) continue;
        launch.cycles =
            estimate_cycles(launch, k, target.multiprocessors) + (leaves_sums ? kLaunchCycles : 0);
        launches.push_back(launch);
      }
    }
  }
  if (launches.empty()) {
    throw bad_input(
        fmt::format("COVEY_KERNELS leaves no {} kernel for a product of {} x {} x {}",
                    name_of(target.precision), coverage.bound(product.op.m), coverage.bound(product.op.n), k),
        "leave one matmul tile on for each layout, or change `precision`");
  }
  narrow(launches, [&](const ProductLaunch& launch) { return switches.prefers(launch.kernel->name); });
  if (switches.prefers(name_of(Feature::Parts)))
    narrow(launches, [](const ProductLaunch& launch) { return launch.arguments.parts > 1; });
  if (switches.prefers(kAddPartsKernel))
    narrow(launches,
           [](const ProductLaunch& launch) { return launch.arguments.parts == 1 || launch.adds_apart; });
  return launches;
}

ProductLaunch choose_launch(const Product& product, const Coverage& coverage, const Target& target) {
  std::vector<ProductLaunch> launches = candidate_launches(product, coverage, target);
  const auto tuned = target.tuning.find(signature_of(product.op, coverage, target.precision));
  if (tuned != target.tuning.end() && tuned->second.contains(coverage.slots)) {
    const auto found = std::ranges::find(launches, tuned->second.at(coverage.slots), &ProductLaunch::choice);
    if (found != launches.end()) return *found;
  }
  // A second launch is taken only where it has been timed, or there is no other way.
  if (target.switches.on(Feature::InlineParts))
    narrow(launches, [](const ProductLaunch& launch) { return !launch.adds_apart; });
  if (sums_columns(product.op))
    narrow(launches, [](const ProductLaunch& launch) {
      return launch.kernel->family == ProductKernel::Family::ColumnSums;
    });
  return std::ranges::min(launches, {}, &ProductLaunch::cycles);
}

std::string signature_of(const MatMul& op, const Coverage& coverage, Precision precision) {
  const Epilogue& epilogue = op.epilogue;
  std::string text = fmt::format(
      "{}: {} x {} x {}, {} by {}", name_of(precision), coverage.bound(op.m), coverage.bound(op.n),
      op.k.per == Extent::Per::WaveRow ? fmt::format("{} each", coverage.client_rows)
                                       : std::to_string(coverage.bound(op.k)),
      text_of(op.a), text_of(op.b));
  for (const auto& [holds, word] :
       {std::pair(op.scope == MatMul::Scope::Cohort, "stacked"),
        {op.pooling.of != Pooling::Of::Nothing, "pooled"},
        {op.k.per == Extent::Per::PastRow || op.n.per == Extent::Per::PastRow, "growing"},
        {epilogue.addend != Epilogue::Addend::None, "added"},
        {epilogue.gate.space != Space::None, "gated"},
        {epilogue.descend, "stepped"}}) {
    if (holds) text += fmt::format(", {}", word);
  }
  return text;
}

Target h100_target(Precision precision, const Switches& switches) {
  const auto resident_blocks = [](const std::string& name, int /*threads*/, int shared_bytes) {
    const auto kernel = std::ranges::find(product_kernels(), name, &ProductKernel::name);
    return std::min(kernel->tile.resident, (228 << 10) / (shared_bytes + 1024));
  };
  return {precision, 132, true, resident_blocks, switches};
}

}  // namespace covey::cuda
