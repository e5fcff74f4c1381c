// What the ops that work on any layout share.
#pragma once

#include "model/graph.h"
#include "model/strided_emit.h"

namespace covey {

// The value must have come through `with_strides`.
inline Shape strides_of(const Value& value) {
  return value.layout.strides(value.shape).value();
}

// `ref` is the value's buffer, or any other in its layout.
inline Access access(Ref ref, const Value& value) {
  return {ref, value.is_shared ? 0 : value.width(), strides_of(value)};
}

// For an output of this shape: the order of axes that `model` has, so that channels-last stays so.
inline Layout layout_like(const Value& model, const Shape& shape) {
  require_indexable(shape, "an activation");
  return Layout::in_order(shape, order_of(strides_of(model)));
}

}  // namespace covey
