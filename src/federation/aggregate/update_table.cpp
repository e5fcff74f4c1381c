#include "federation/aggregate/update_table.h"

#include <algorithm>

#include "base/error.h"
#include "base/machine.h"
#include "base/units.h"

namespace covey {
namespace {

// For an update on its way in, the result, and the geometric median's estimate in double precision.
constexpr int kWorkingRows = 6;

}  // namespace

UpdateTable::UpdateTable(std::vector<ChangingTensor> tensors, int most_rows) : tensors_(std::move(tensors)) {
  for (const ChangingTensor& tensor : tensors_) columns_ += element_count(tensor.shape);
  require_memory(static_cast<double>(columns_) * sizeof(float) * (most_rows + double{kWorkingRows}),
                 fmt::format("server.aggregate: holding {} of {} at once", format_count(most_rows, "update"),
                             format_count(columns_, "weight")),
                 "lower cohort, or use aggregate: mean, which holds only their sum");
  reserve_large(values_, columns_ * most_rows);
}

void UpdateTable::clear() {
  values_.clear();
  weights_.clear();
}

void UpdateTable::add(const Tensors& update, float weight, float scale) {
  for (const ChangingTensor& tensor : tensors_) {
    const TensorInfo& found = update.at(tensor.name);
    ensure(found.shape == tensor.shape, "an update has the model's shapes");
    const std::span<const float> floats = update.floats(found);
    values_.insert(values_.end(), floats.begin(), floats.end());
    if (scale == 1 || tensor.is_statistic) continue;
    for (float& value : std::span(values_).last(floats.size())) value *= scale;
  }
  weights_.push_back(weight);
}

Tensors UpdateTable::as_tensors(std::span<const float> row) const {
  Tensors tensors;
  for (const ChangingTensor& tensor : tensors_) {
    const std::span<float> floats = tensors.add_floats(tensor.name, tensor.shape);
    std::ranges::copy(row.first(floats.size()), floats.begin());
    row = row.subspan(floats.size());
  }
  return tensors;
}

}  // namespace covey
