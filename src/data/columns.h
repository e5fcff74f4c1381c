// Reads the arrays that have one value for each example: labels and client ids.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "data/dataset.h"
#include "tensor/array.h"

namespace covey {

// The distinct values of a text array, ordered by their bytes.
std::vector<std::string> distinct_texts(const Array& column);

// Whole numbers below `class_limit`, or text found in `class_names`.
std::vector<int32_t> to_labels(const Array& y, int64_t class_limit,
                               const std::vector<std::string>& class_names);

// Clients ordered by id: numbers by value, text by bytes.
Clients group_by_id(const Array& ids);

}  // namespace covey
