#include "federation/trainer.h"

#include <cmath>

namespace covey {

void Trainer::train_together(std::span<const Assignment> assignments) {
  for (const Assignment& assignment : assignments) {
    assignment.trainer->train(*assignment.request, assignment.take);
  }
}

double Updates::norm(int index) {
  const Tensors update = fetch(index);
  double squares = 0;
  for (const TensorInfo& tensor : update.entries()) {
    if (tensor.type != kFloat32) continue;
    for (const double value : update.floats(tensor)) squares += value * value;
  }
  return std::sqrt(squares);
}

}  // namespace covey
