#include "cluster/group.h"

#include <algorithm>
#include <bit>
#include <functional>

#include "base/error.h"

namespace covey::cluster {
namespace {

// A rank's parent is this far before it, and its children at each smaller power of two after it.
int reach_of(const Group& group) {
  const auto rank = static_cast<unsigned>(group.rank());
  return static_cast<int>(rank == 0 ? std::bit_ceil(static_cast<unsigned>(group.size()))
                                    : 1U << std::countr_zero(rank));
}

void receive_floats(Group& group, int from, std::span<float> floats) {
  ensure(group.await(from) == floats.size_bytes(), "every rank has a model of the same size");
  group.receive(from, std::as_writable_bytes(floats));
}

}  // namespace

void broadcast(Group& group, std::span<float> floats) {
  const int reach = reach_of(group);
  if (group.rank() != 0) receive_floats(group, group.rank() - reach, floats);
  for (int step = reach / 2; step > 0; step /= 2) {
    if (group.rank() + step < group.size()) group.send(group.rank() + step, std::as_bytes(floats));
  }
}

void sum_at_root(Group& group, std::span<float> floats, std::vector<float>& scratch) {
  const int reach = reach_of(group);
  for (int step = 1; step < reach && group.rank() + step < group.size(); step *= 2) {
    scratch.resize(floats.size());
    receive_floats(group, group.rank() + step, scratch);
    std::ranges::transform(floats, scratch, floats.begin(), std::plus());
  }
  if (group.rank() != 0) group.send(group.rank() - reach, std::as_bytes(floats));
}

}  // namespace covey::cluster
