#include "model/strided_emit.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "model/graph.h"

namespace covey {
namespace {

constexpr size_t kArrays = 3;

struct Loop {
  int64_t size = 1;
  std::array<int64_t, kArrays> strides = {};
};

using Loops = std::vector<Loop>;

Loops loops_of(const Shape& shape, const std::array<const Access*, kArrays>& arrays) {
  Loops loops;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) continue;
    Loop& loop = loops.emplace_back(Loop{shape[axis]});
    for (size_t array = 0; array < kArrays; ++array) {
      if (!arrays[array]->strides.empty()) loop.strides[array] = arrays[array]->strides[axis];
    }
  }
  return loops;
}

// Nests the loops so that one array is walked in order, and joins those that every array walks as one.
Loops merged(Loops loops, size_t leading_array) {
  std::ranges::stable_sort(loops, std::greater(),
                           [&](const Loop& loop) { return loop.strides[leading_array]; });
  Loops result;
  for (const Loop& loop : loops) {
    const auto continues = [&](int64_t outer, int64_t inner) { return outer == inner * loop.size; };
    if (!result.empty() && std::ranges::equal(result.back().strides, loop.strides, continues)) {
      result.back() = {result.back().size * loop.size, loop.strides};
    } else {
      result.push_back(loop);
    }
  }
  if (result.size() > kCounters) {
    throw bad_input(
        fmt::format("model: an op walks {} separate axes, and the limit is {}", result.size(), kCounters),
        "simplify its views and permutes");
  }
  result.insert(result.begin(), kCounters - result.size(), Loop());
  return result;
}

Counters counters_of(const Loops& loops) {
  Counters counters;
  for (int level = 0; level < kCounters; ++level) counters.sizes[level] = static_cast<int>(loops[level].size);
  return counters;
}

Strided strided_of(const Loops& loops, size_t array, const Access& access) {
  Strided result{access.ref, static_cast<int>(access.row)};
  for (int level = 0; level < kCounters; ++level) {
    result.strides[level] = static_cast<int>(loops[level].strides[array]);
  }
  return result;
}

// The loops of a sum into the first array.
struct SumLoops {
  Loops kept;
  Loops summed;
  int terms = 1;

  SumLoops(const Loops& loops, size_t leading_array) {
    int64_t count = 1;
    for (const Loop& loop : loops) {
      (loop.strides[0] != 0 ? kept : summed).push_back(loop);
      if (loop.strides[0] == 0) count = element_count({count, loop.size});
    }
    require_indexable({count}, "a sum");
    terms = static_cast<int>(count);
    kept = merged(kept, leading_array);
    summed = merged(summed, 1);
  }
};

}  // namespace

Map make_map(Map::Function function, const Shape& shape, const Access& out, const Access& in,
             const Access& other) {
  const Loops loops = merged(loops_of(shape, {&out, &in, &other}), 0);
  return {{},
          function,
          1,
          per_row(),
          counters_of(loops),
          strided_of(loops, 0, out),
          strided_of(loops, 1, in),
          strided_of(loops, 2, other)};
}

Reduce make_reduce(const Shape& shape, const Access& out, const Access& in, float scale) {
  const Access none;
  const auto [kept, summed, terms] = SumLoops(loops_of(shape, {&out, &in, &none}), 1);
  return {{},
          scale,
          counters_of(kept),
          strided_of(kept, 0, out),
          strided_of(kept, 1, in),
          counters_of(summed),
          strided_of(summed, 1, none),
          terms};
}

Pair make_pair(Pairing pairing, const Shape& shape, const Access& out, const Access& left,
               const Access& right) {
  const Map map = make_map(Map::Function::Copy, shape, out, left, right);
  return {{}, pairing, Pair::Part::Value, map.counters, map.out, map.in, map.other};
}

Contract make_contract(const Shape& shape, const Access& out, const Access& left, const Access& right) {
  const Access none;
  const auto [kept, summed, terms] = SumLoops(loops_of(shape, {&out, &left, &right}), 0);
  return {{},
          counters_of(kept),
          strided_of(kept, 0, out),
          strided_of(kept, 1, left),
          strided_of(kept, 2, right),
          counters_of(summed),
          strided_of(summed, 1, none),
          strided_of(summed, 2, none),
          terms};
}

Map make_fill(Ref out, int64_t width, float value) {
  Map fill = make_map(Map::Function::Fill, {width}, flat(out, width));
  fill.constant = value;
  return fill;
}

}  // namespace covey
