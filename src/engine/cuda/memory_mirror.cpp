#include "engine/cuda/memory_mirror.h"

namespace covey::cuda {

void* MemoryMirror::find(const void* address) {
  const std::span<std::byte> block = gpu_.stream().block_of(address);
  const auto [copy, is_new] = copies_.try_emplace(block.data(), block.size());
  if (is_new) gpu_.download(copy->second, block.data());
  return copy->second.data() + (static_cast<const std::byte*>(address) - block.data());
}

Instruction MemoryMirror::on_host(Instruction instruction) {
  for_each_ref(instruction, [&](Ref& ref) { ref.base = on_host(ref.base); });
  return instruction;
}

Frame MemoryMirror::on_host(Frame frame, bool with_examples) {
  const auto move = [&](auto*&... pointers) { ((pointers = on_host(pointers)), ...); };
  move(frame.slots, frame.totals, frame.order, frame.marks, frame.labels, frame.targets, frame.scale,
       frame.shift, frame.age_weights, frame.base_weights);
  frame.values = with_examples ? on_host(frame.values) : nullptr;
  return frame;
}

MemoryMirror::Versions MemoryMirror::download_again(const void* address) {
  const std::span<std::byte> block = gpu_.stream().block_of(address);
  current_.resize(std::max(current_.size(), block.size()));
  const std::span current(current_.data(), block.size());
  gpu_.download(current, block.data());
  return {copies_.at(block.data()), current};
}

}  // namespace covey::cuda
