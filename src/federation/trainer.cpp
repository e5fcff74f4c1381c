#include "federation/trainer.h"

#include <algorithm>
#include <cmath>

namespace covey {

void GlobalModel::save_server_state(ModelState& state) const {
  if (!server_state_.entries().empty()) state.optimizer[kServerStateGroup] = server_state_;
}

void GlobalModel::restore_server_state(const ModelState& state) {
  const auto saved = state.optimizer.find(kServerStateGroup);
  server_state_ = saved != state.optimizer.end() ? saved->second : Tensors();
}

void merge_into(Placement& whole, const Placement& part) {
  for (const std::string& uuid : part.gpus) {
    // A site could name a new one in every round.
    if (whole.gpus.size() < 1024 && std::ranges::count(whole.gpus, uuid) == 0) whole.gpus.push_back(uuid);
  }
  // An empty optional is less than any value.
  whole.used_gpu = std::max(whole.used_gpu, part.used_gpu);
  whole.peak_memory_bytes = std::max(whole.peak_memory_bytes, part.peak_memory_bytes);
}

void Trainer::train_together(std::span<const Assignment> assignments) {
  for (const Assignment& assignment : assignments) {
    assignment.trainer->train(*assignment.request, assignment.take);
  }
}

void Updates::add_to_sum(std::span<const UpdateFactor> /*factors*/) {
  throw std::logic_error("a masked update is summed again");
}

void Updates::add_to_side_sum(int /*side*/, std::span<const UpdateFactor> factors) {
  Updates::add_to_sum(factors);
}

Tensors Updates::fetch(int /*index*/) {
  throw std::logic_error("an algorithm that allows masking reads an update");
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
