// Builds the strided instructions from shapes and strides.
#pragma once

#include "model/instructions/strided.h"
#include "tensor/shape.h"

namespace covey {

// An array as an op sees it: a stride for each axis of the shape that the instruction walks.
struct Access {
  Ref ref;
  int64_t row = 0;  // from one example to the next
  Shape strides = {};
};

inline Access flat(Ref ref, int64_t width) {
  return {ref, width, {1}};
}

// Both merge and order the axes to suit the kernels, and throw bad input if too many are left.
Map make_map(Map::Function function, const Shape& shape, const Access& out, const Access& in = {},
             const Access& other = {});

// Sums over the axes on which `out` has stride 0.
Reduce make_reduce(const Shape& shape, const Access& out, const Access& in, float scale);

Pair make_pair(Pairing pairing, const Shape& shape, const Access& out, const Access& left,
               const Access& right);

// Sums products over the axes on which `out` has stride 0.
Contract make_contract(const Shape& shape, const Access& out, const Access& left, const Access& right);

Map make_fill(Ref out, int64_t width, float value);

}  // namespace covey
