// A round's updates on the host, whole, for the rules that cannot work from their sum.
#pragma once

#include <span>
#include <vector>

#include "federation/trainer.h"

namespace covey {

// A row for each update, and a column for each number that can change.
class UpdateTable {
 public:
  // Throws bad input if that many rows would not fit in memory.
  UpdateTable(std::vector<ChangingTensor> tensors, int most_rows);

  void clear();

  // `weight` is above 0. Other tensors than the table's are left out.
  // `scale` multiplies all but the statistics.
  void add(const Tensors& update, float weight, float scale = 1);

  int rows() const { return static_cast<int>(weights_.size()); }
  int64_t columns() const { return columns_; }
  const float* row(int index) const { return values_.data() + index * columns_; }
  std::span<const float> weights() const { return weights_; }

  Tensors as_tensors(std::span<const float> row) const;

 private:
  std::vector<ChangingTensor> tensors_;
  int64_t columns_ = 0;
  std::vector<float> values_;
  std::vector<float> weights_;
};

}  // namespace covey
