// Reads the arrays that have one entry for each example: labels and client ids.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "data/dataset.h"
#include "tensor/array.h"

namespace covey {

struct Column : Array {
  // Set by a reader that knows a better place than the example's number, such as a line.
  std::function<std::string(int64_t example)> locate = {};

  // For messages: "in example 7 (counted from 0)", or "at a.csv:9".
  std::string place(int64_t example) const;
};

// The values of a text array.
std::vector<std::string> texts_of(const Array& column);

// The distinct values of a text array, ordered by their bytes.
std::vector<std::string> distinct_texts(const Array& column);

// The same, with one spelling of each.
std::vector<std::string> class_names_in(const Array& column);

// Whole numbers below `class_limit`, or text found in `class_names`.
std::vector<int32_t> to_labels(const Column& y, int64_t class_limit,
                               const std::vector<std::string>& class_names);

// Clients ordered by id: numbers by value, text by bytes.
Clients group_by_id(const Column& ids);

}  // namespace covey
