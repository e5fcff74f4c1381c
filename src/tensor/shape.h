#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace covey {

using Shape = std::vector<int64_t>;

// Saturates at INT64_MAX, so a hostile header cannot wrap round to a small size.
int64_t element_count(const Shape& shape, int64_t times = 1);

Shape without_ones(Shape shape);

std::string to_string(const Shape& shape);  // "[1, 28, 28]"

// Copies a row-major array so that axis i of the result is axis order[i] of the source.
void permute(const void* source, void* target, const Shape& shape, const std::vector<int>& order,
             int64_t element_bytes);

}  // namespace covey
