// A chain runs where its last link stood. So it can grow only while nothing on the way reads what it makes.
#include <algorithm>

#include "engine/passes/passes.h"

namespace covey {
namespace {

using LinkFunction = Pointwise::Function;

std::optional<Pointwise> as_pointwise(const Map& map) {
  const int width = map.counters.sizes[kCounters - 1];
  const auto is_flat = [&](const Strided& array) {
    return array.row == width && (width == 1 || array.strides[kCounters - 1] == 1);
  };
  const bool is_copy = map.function == Map::Function::Copy;
  if (map.function == Map::Function::Fill || map.relu || map.gate.space != Space::None ||
      map.counters.sizes[kCounters - 2] != 1 || !is_flat(map.out) || !is_flat(map.in) ||
      (!is_copy && !is_flat(map.other))) {
    return std::nullopt;
  }
  return Pointwise{.function = is_copy                              ? LinkFunction::Curve
                               : map.function == Map::Function::Add ? LinkFunction::Add
                                                                    : LinkFunction::Multiply,
                   .in = map.in.ref,
                   .other = map.other.ref,
                   .out = map.out.ref,
                   .width = width,
                   .curve = {Curve::Kind::Affine, is_copy ? map.constant : 1, is_copy ? 0 : map.constant},
                   .images = map.images};
}

// Empty unless it reads and writes whole buffers, with a row for each example.
std::optional<Pointwise> as_link(const Instruction& instruction, const Step& step) {
  std::optional<Pointwise> link;
  if (const auto* map = std::get_if<Map>(&instruction)) link = as_pointwise(*map);
  if (const auto* pointwise = std::get_if<Pointwise>(&instruction)) link = *pointwise;
  if (!link || link->images.per != Extent::Per::BatchRow) return std::nullopt;
  const auto is_whole = [&](const Ref& ref) {
    return ref.space == Space::None ||
           (ref.space == Space::Scratch && ref.offset == 0 && step.buffer_widths[ref.id] == link->width &&
            !step.shared_buffers.contains(ref.id));
  };
  return is_whole(link->in) && is_whole(link->other) && is_whole(link->out) ? link : std::nullopt;
}

class ChainBuilder {
 public:
  explicit ChainBuilder(Step& step) : users_(users_of_buffers(step)), chains_(step.instructions.size()) {}

  void add(Pointwise link, size_t position) {
    if (extend(link, position)) return;
    if (link.function == LinkFunction::Add || link.function == LinkFunction::Multiply) {
      Pointwise swapped = link;
      std::swap(swapped.in, swapped.other);
      std::swap(swapped.curve.a, swapped.curve.b);
      if (extend(swapped, position)) return;
    }
    chains_[position] = Chain{{link}, 1};
  }

  // Empty if the instruction is no link. It has no links if they have moved on.
  const std::optional<Chain>& at(size_t position) const { return chains_[position]; }

 private:
  bool extend(Pointwise link, size_t position) {
    const size_t producer = users_[link.in.id].front();
    std::optional<Chain>& earlier = chains_[producer];
    if (!earlier || earlier->count == 0 || earlier->count == Chain::kMostLinks) return false;
    Chain chain = *earlier;
    bool is_read_between = false;
    chain.writes([&](const Ref& out) {
      is_read_between = is_read_between ||
                        (out.space != Space::None && std::ranges::any_of(users_[out.id], [&](size_t user) {
                           return user > producer && user < position;
                         }));
    });
    if (is_read_between) return false;
    if (users_[link.in.id].size() == 2) chain.links[chain.count - 1].out = {};
    link.in = {};
    chain.links[chain.count++] = link;
    earlier->count = 0;
    chains_[position] = chain;
    return true;
  }

  std::vector<std::vector<size_t>> users_;
  std::vector<std::optional<Chain>> chains_;
};

}  // namespace

void fuse_chains(Step& step) {
  ChainBuilder builder(step);
  for (size_t position = 0; position < step.instructions.size(); ++position) {
    if (const std::optional<Pointwise> link = as_link(step.instructions[position], step))
      builder.add(*link, position);
  }
  Program program;
  for (size_t position = 0; position < step.instructions.size(); ++position) {
    const Instruction& instruction = step.instructions[position];
    const std::optional<Chain>& chain = builder.at(position);
    if (!chain || chain->count == 1) {
      program.push_back(instruction);
    } else if (chain->count > 1) {
      program.emplace_back(*chain, instruction.layer);
    }
  }
  step.instructions = std::move(program);
}

}  // namespace covey
