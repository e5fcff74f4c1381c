#include "engine/cuda/launch_comparison.h"

#include <algorithm>
#include <bit>
#include <cfloat>
#include <cmath>
#include <cstring>

#include "engine/cpu/cpu_device.h"
#include "engine/instruction_cost.h"

namespace covey::cuda {
namespace {

// An array that a launch writes, as the mirror has it: a piece for each client.
struct Output {
  const void* on_gpu = nullptr;
  std::vector<std::span<float>> pieces = {};
  std::vector<float> before = {};
  bool is_stepped = false;  // weights or their sum, which are judged by how they change
  bool is_choice = false;   // a pool's, which a near tie can tip
  double least_size = 0;
};

std::vector<std::span<float>> pieces_of(const Ref& ref, const Instruction& instruction, const Plan& plan,
                                        const Coverage& host) {
  std::vector<std::span<float>> pieces;
  for (int index = 0; index < (runs_once_for_wave(instruction) ? 1 : host.slots) && ref.base != nullptr;
       ++index) {
    const Slot& slot = host.frame.slots[index];
    // Some scratch buffers are used whole, whatever the batch.
    const int64_t floats = ref.space == Space::Scratch ? plan.step.floats_in(ref.id, plan.batch)
                                                       : floats_in(ref, plan, slot, host.frame);
    pieces.emplace_back(Cursor{&slot, index, index}.at(ref) - ref.offset, floats);
  }
  return pieces;
}

// Of the first client's part of an array.
double root_mean_square(const Ref& ref, const Plan& plan, const Frame& frame) {
  if (ref.space == Space::One) return 1;
  const std::span values(Cursor{frame.slots, 0, 0}.at(ref) - ref.offset,
                         floats_in(ref, plan, *frame.slots, frame));
  double squares = 0;
  for (const float value : values) squares += std::isfinite(value) ? double{value} * value : 0;
  return std::sqrt(squares / static_cast<double>(std::max<size_t>(values.size(), 1)));
}

// Terms can cancel, as those of a bias before a norm do. What is left is rounding, and is judged by the
// terms.
double least_size_of(const MatMul& op, const Plan& plan, const Frame& frame) {
  const double terms = root_mean_square(op.a.ref, plan, frame) * root_mean_square(op.b.ref, plan, frame);
  const int k = Cursor{frame.slots, 0, 0}.size(op.k, frame);
  return 0.1 * terms * std::sqrt(k) * (op.epilogue.descend ? frame.slots->rule.lr : 1);
}

const Ref* choice_of(const Instruction& instruction) {
  if (const auto* pool = std::get_if<MaxPool>(&instruction)) return &pool->choice;
  const auto* product = std::get_if<MatMul>(&instruction);
  return product != nullptr ? &product->pooling.choice : nullptr;
}

void add_outputs(const Instruction& instruction, const Plan& plan, const Coverage& host, MemoryMirror& mirror,
                 std::vector<Output>& outputs) {
  const Instruction mirrored = mirror.on_host(instruction);
  for_each_write(instruction, [&](Ref ref) {
    if (ref.base == nullptr) return;
    Output output{ref.base};
    ref.base = mirror.on_host(ref.base);
    output.pieces = pieces_of(ref, instruction, plan, host);
    for (const std::span<float> piece : output.pieces)
      output.before.insert(output.before.end(), piece.begin(), piece.end());
    output.is_stepped = ref.space == Space::Local || ref.space == Space::Sum;
    const Ref* choice = choice_of(instruction);
    output.is_choice = choice != nullptr && same_place(ref, *choice);
    if (const auto* product = std::get_if<MatMul>(&mirrored)) {
      output.least_size = least_size_of(*product, plan, host.frame) /
                          (ref.space == Space::Velocity ? host.frame.slots->rule.lr : 1);
    }
    outputs.push_back(std::move(output));
  });
}

bool is_same(float a, float b) {
  return std::bit_cast<uint32_t>(a) == std::bit_cast<uint32_t>(b) || a == b ||
         (std::isnan(a) && std::isnan(b));
}

Difference compare_output(const Output& output, const MemoryMirror::Versions& versions) {
  double size = std::isfinite(output.least_size) ? output.least_size : 0;
  double error = 0;
  int64_t differing = 0;
  Difference worst;
  const float* before = output.before.data();
  for (const std::span<float>& piece : output.pieces) {
    const float* found = versions.on_gpu(piece.data());
    for (size_t at = 0; at < piece.size(); ++at, ++before) {
      const float expected = piece[at];
      const double change =
          output.is_stepped && std::isfinite(*before) ? double{expected} - *before : expected;
      if (!is_same(expected, *before) && std::isfinite(change)) size = std::max(size, std::abs(change));
      if (is_same(found[at], expected)) continue;
      ++differing;
      // A value's own last bits say nothing, however little it has changed.
      const double distance = std::abs(double{found[at]} - expected) - 4 * FLT_EPSILON * std::abs(expected);
      if (distance <= error) continue;
      error = std::isnan(distance) ? HUGE_VAL : distance;
      if (worst.share == HUGE_VAL) continue;
      worst = {error, fmt::format("value {} of client {} is {:.6g}, not {:.6g}", at,
                                  &piece - output.pieces.data(), found[at], expected)};
    }
  }
  if (output.is_choice) {
    const bool are_ties = differing <= 2 + std::ssize(output.before) / 10000 && std::isfinite(error);
    return are_ties ? Difference()
                    : Difference{HUGE_VAL, fmt::format("{} of its pool's choices differ", differing)};
  }
  if (error > 0)
    worst = {error / size,
             fmt::format("{}, which is off by {:.2g} of its array's size", worst.text, error / size)};
  return worst;
}

// What kernels keep in a slot, as numbers.
std::vector<std::pair<const char*, double>> tallies_of(const Slot& slot) {
  std::vector<std::pair<const char*, double>> tallies{
      {"step", slot.step},
      {"batch", slot.rows},
      {"count of rows", slot.seen},
      {"loss", slot.loss_sum},
      {"count of hits", slot.correct},
      {"count of labels", slot.judged},
      {"weight of the labels", slot.weight_surplus + slot.seen + slot.rows},
      {"norm", slot.norm},
      {"example's share", slot.example_share},
      {"place in its batch", slot.is_within_batch},
      {"stray index", slot.stray_index},
      {"factor", slot.factor},
      {"fault", slot.faulty},
      {"Adam correction", slot.adam.mean_mass},
      {"Adam correction", slot.adam.variance_mass}};
  for (const uint32_t peak : slot.peaks) tallies.emplace_back("peak", std::bit_cast<float>(peak));
  return tallies;
}

Difference compare_number(const std::string& what, double found, double expected) {
  if (found == expected || (std::isnan(found) && std::isnan(expected))) return {};
  // A loss near 0 is a difference of larger numbers.
  const double share =
      std::abs(found - expected) / std::max(std::abs(expected), what.starts_with("the loss") ? 0.01 : 0);
  return {std::isnan(share) ? HUGE_VAL : share,
          fmt::format("{} is {:.6g}, not {:.6g}", what, found, expected)};
}

void keep_worse(Difference& worst, Difference other) {
  if (other.share > worst.share) worst = std::move(other);
}

void compare_tallies(const Coverage& device, const Frame& host, MemoryMirror& mirror, Difference& worst) {
  const MemoryMirror::Versions slots = mirror.download_again(device.frame.slots);
  for (int index = 0; index < device.slots; ++index) {
    const auto expected = tallies_of(host.slots[index]);
    const auto found = tallies_of(*slots.on_gpu(&host.slots[index]));
    for (size_t each = 0; each < expected.size(); ++each) {
      if (found[each].second == expected[each].second) continue;
      keep_worse(worst, compare_number(fmt::format("the {} of client {}", expected[each].first, index),
                                       found[each].second, expected[each].second));
    }
  }
  std::ranges::copy(slots.current, slots.mirrored.begin());
}

void compare_totals(const Frame& device, const Frame& host, MemoryMirror& mirror, Difference& worst) {
  const MemoryMirror::Versions totals = mirror.download_again(device.totals);
  const FactorTotals& expected = host.totals[host.wave.run];
  keep_worse(worst, compare_number("the total weight", totals.on_gpu(&expected)->weight, expected.weight));
  keep_worse(worst, compare_number("the total decay", totals.on_gpu(&expected)->decay, expected.decay));
  std::ranges::copy(totals.current, totals.mirrored.begin());
}

}  // namespace

Difference compare_launch(std::span<const Instruction> instructions, const StageRun& run, Precision precision,
                          MemoryMirror& mirror, const std::function<void()>& enqueue) {
  const bool gathers = !instructions.empty() && std::holds_alternative<Gather>(instructions.front());
  const Coverage host{mirror.on_host(run.coverage.frame, gathers), run.coverage.slots,
                      run.coverage.client_rows};
  std::vector<Output> outputs;
  for (const Instruction& instruction : instructions)
    add_outputs(instruction, run.plan, host, mirror, outputs);
  enqueue();
  for (const Instruction& instruction : instructions)
    cpu::run_as_on_gpu(mirror.on_host(instruction), host, precision);
  for (int index = 0; index < host.slots && instructions.empty(); ++index)
    advance(host.frame.slots[index], host.frame.batch);

  Difference worst;
  compare_tallies(run.coverage, host.frame, mirror, worst);
  if (run.stage == Stage::Combine) compare_totals(run.coverage.frame, host.frame, mirror, worst);
  while (!outputs.empty()) {
    const MemoryMirror::Versions versions = mirror.download_again(outputs.front().on_gpu);
    const auto is_here = [&](const Output& output) { return mirror.is_in(output.on_gpu, versions); };
    for (const Output& output : outputs) {
      if (is_here(output)) keep_worse(worst, compare_output(output, versions));
    }
    for (const Output& output : outputs) {
      if (!is_here(output)) continue;
      for (const std::span<float> piece : output.pieces)
        std::copy_n(versions.on_gpu(piece.data()), piece.size(), piece.begin());
    }
    if (std::memcmp(versions.mirrored.data(), versions.current.data(), versions.current.size()) != 0) {
      keep_worse(worst, {HUGE_VAL, "it writes outside its arrays"});
      std::ranges::copy(versions.current, versions.mirrored.begin());
    }
    std::erase_if(outputs, is_here);
  }
  return worst;
}

}  // namespace covey::cuda
