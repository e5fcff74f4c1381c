#include "tensor/shape.h"

#include <algorithm>
#include <cstddef>
#include <cstring>

#include "base/text.h"

namespace covey {
namespace {

// A size known when compiling turns each memcpy into one move.
template <int64_t kBytes>
void gather(const std::byte* source, std::byte* target, int64_t count, int64_t stride, int64_t bytes) {
  const int64_t size = kBytes > 0 ? kBytes : bytes;
  for (int64_t i = 0; i < count; ++i) std::memcpy(target + i * size, source + i * stride, size);
}

}  // namespace

int64_t element_count(const Shape& shape, int64_t times) {
  if (std::ranges::find(shape, 0) != shape.end()) return 0;
  for (const int64_t size : shape) {
    if (__builtin_mul_overflow(times, size, &times)) return INT64_MAX;
  }
  return times;
}

Shape without_ones(Shape shape) {
  std::erase(shape, 1);
  return shape;
}

std::string to_string(const Shape& shape) {
  std::vector<std::string> sizes;
  for (const int64_t size : shape) sizes.push_back(std::to_string(size));
  return "[" + join(sizes) + "]";
}

void permute(const void* source, void* target, const Shape& shape, const std::vector<int>& order,
             int64_t element_bytes) {
  const int64_t total_bytes = element_count(shape, element_bytes);
  if (total_bytes == 0) return;
  if (std::ranges::is_sorted(order)) {
    std::memcpy(target, source, total_bytes);
    return;
  }
  const int last = static_cast<int>(shape.size()) - 1;
  Shape strides(shape.size(), element_bytes);
  for (int axis = last; axis > 0; --axis) strides[axis - 1] = strides[axis] * shape[axis];

  const auto copy_run = element_bytes == 4 ? gather<4> : element_bytes == 1 ? gather<1> : gather<0>;
  const int64_t run = shape[order[last]];
  const auto* from = static_cast<const std::byte*>(source);
  Shape index(shape.size(), 0);
  for (int64_t done = 0; done < total_bytes; done += run * element_bytes) {
    copy_run(from, static_cast<std::byte*>(target) + done, run, strides[order[last]], element_bytes);
    for (int axis = last - 1; axis >= 0; --axis) {
      if (++index[axis] < shape[order[axis]]) {
        from += strides[order[axis]];
        break;
      }
      from -= (index[axis] - 1) * strides[order[axis]];
      index[axis] = 0;
    }
  }
}

}  // namespace covey
