#include "engine/device_model.h"

#include <algorithm>

#include "base/error.h"
#include "model/initializer.h"

namespace covey {
namespace {

using Part = WeightLayout::Part;

}  // namespace

DeviceModel::DeviceModel(Device& device, std::shared_ptr<const ModelArrays> arrays, int run,
                         std::vector<OptimizerState> states, int threads)
    : device_(device),
      arrays_(std::move(arrays)),
      run_(run),
      layout_(arrays_->layout()),
      host_state_(layout_.parameters()),
      states_(std::move(states)),
      threads_(threads) {
  while (state_memory_.size() < states_.size()) {
    state_memory_.push_back(device.zeros(layout_.changing_floats()));
  }
}

int64_t DeviceModel::bytes_needed(const WeightLayout& layout, const std::vector<OptimizerState>& states) {
  return (layout.total_floats() + (1 + std::ssize(states)) * layout.changing_floats()) * kFloatBytes;
}

std::vector<ChangingTensor> DeviceModel::changing_tensors() const {
  std::vector<ChangingTensor> tensors;
  for (ParameterId id = 0; id < std::ssize(layout_.parameters()); ++id) {
    const Parameter& parameter = layout_.parameters()[id];
    if (!WeightLayout::is_in(parameter, Part::Changing)) continue;
    tensors.push_back({parameter.name, parameter.shape, parameter.role == Parameter::Role::Statistic});
  }
  return tensors;
}

std::vector<std::string> DeviceModel::counters() const {
  std::vector<std::string> names;
  for (const Parameter& parameter : layout_.parameters()) {
    if (parameter.ticks != 0) names.push_back(parameter.name);
  }
  return names;
}

void DeviceModel::start_sum(const std::function<void(std::span<float>)>& fill) {
  staging_.resize(layout_.changing_floats());
  fill(staging_);
  // The padding after each tensor stays zero.
  for (ParameterId id = 0; id < std::ssize(layout_.parameters()); ++id) {
    if (!WeightLayout::is_in(layout_.parameters()[id], Part::Changing)) continue;
    const int64_t count = element_count(layout_.parameters()[id].shape);
    std::fill_n(staging_.data() + layout_.offset(id) + count, round_up(count, kAlignedFloats) - count, 0.0F);
  }
  device_.upload_all(sum(), staging_);
  sum_is_aside_ = false;
}

void DeviceModel::step(const ServerRule& rule, double total_weight) {
  reinstate_sum();
  host_state_.step(total_weight);
  if (!std::exchange(has_stepped_ahead_, false)) step_floats(rule, 1 / total_weight);
}

void DeviceModel::step_ahead(const ServerRule& rule, const FactorTotals* totals) {
  ensure(!has_stepped_ahead_ && !sum_is_aside_, "a model is at most one step ahead");
  has_stepped_ahead_ = true;
  step_floats(rule, 0, totals);
}

void DeviceModel::step_along(const Tensors& direction, const ServerRule& rule, double total_weight) {
  host_state_.step(total_weight);
  device_.upload_all(sum(), layout_.pack(direction, Part::Changing));
  sum_is_aside_ = false;
  step_floats(rule, 1);
}

void DeviceModel::step_floats(const ServerRule& rule, double scale, const FactorTotals* totals) {
  ++version_;
  const bool adaptive = rule.kind != ServerRule::Kind::Sgd;
  ensure(adaptive == (states_.size() == 2) && (rule.momentum == 0 || !states_.empty()),
         "the model has room for its optimiser's state");
  // Statistics bypass the optimiser.
  const int64_t start = layout_.statistic_floats();
  if (start > 0)
    device_.server_step({{}, static_cast<float>(scale), weights(), sum(), nullptr, nullptr, start, totals},
                        threads_);
  const int64_t count = layout_.changing_floats() - start;
  if (count == 0) return;
  const auto state = [&](size_t index) {
    return index < states_.size() ? data_of<float>(state_memory_[index]) + start : nullptr;
  };
  device_.server_step({rule, static_cast<float>(scale * rule.direction_scale), weights() + start,
                       sum() + start, state(0), state(1), count, totals},
                      threads_);
}

Tensors DeviceModel::fetch_mean(double total_weight) {
  ensure(!has_stepped_ahead_, "an algorithm that reads the sum allows no forecast");
  reinstate_sum();
  download_changing(sum(), staging_);
  for (float& value : staging_) value = static_cast<float>(value / total_weight);
  return layout_.unpack(staging_, Part::Changing);
}

Tensors DeviceModel::fetch_weights() {
  ensure(!has_stepped_ahead_, "the weights that are read are those of a whole round");
  std::vector<float> floats(layout_.total_floats());
  device_.download(std::as_writable_bytes(std::span(floats)), weights());
  Tensors all = layout_.unpack(floats, Part::All);
  host_state_.complete(all);
  return all;
}

ModelState DeviceModel::save() {
  ModelState state{.weights = fetch_weights(), .metadata = metadata_};
  save_server_state(state);
  std::ranges::copy(frozen_tensors(layout_.parameters()), std::back_inserter(state.masks));
  std::vector<float> floats;
  for (size_t index = 0; index < states_.size(); ++index) {
    download_changing(state_memory_[index].get(), floats);
    state.optimizer[states_[index].name] = layout_.unpack(floats, Part::Changing);
  }
  return state;
}

void DeviceModel::restore(const ModelState& state) {
  write_weights(layout_.pack(state.weights, Part::All));
  host_state_.restore(state.weights);
  metadata_ = state.metadata;
  restore_server_state(state);
  for (size_t index = 0; index < states_.size(); ++index) {
    const auto saved = state.optimizer.find(states_[index].name);
    device_.upload_all(state_memory_[index].get(),
                       saved != state.optimizer.end()
                           ? layout_.pack(saved->second, Part::Changing)
                           : std::vector<float>(layout_.changing_floats(), states_[index].initial));
  }
}

void DeviceModel::write_weights(std::span<const float> floats) {
  ++version_;
  device_.upload_all(weights(), floats);
}

void DeviceModel::take_sum(std::vector<float>& floats) {
  reinstate_sum();
  floats.resize(arrays_->sum_floats());
  device_.download(std::as_writable_bytes(std::span(floats)), sum());
  device_.zero(sum(), arrays_->sum_floats() * kFloatBytes);
}

Tensors DeviceModel::take_side_sum(int side) {
  float* own = sum() + (1 + side) * layout_.changing_floats();
  download_changing(own, staging_);
  device_.zero(own, layout_.changing_floats() * kFloatBytes);
  return layout_.unpack(staging_, Part::Changing);
}

void DeviceModel::upload_shared(const std::vector<std::string>& vectors) {
  for (float* target = arrays_->shared(run_); const std::string& vector : vectors) {
    staging_.assign(layout_.changing_floats(), 0);
    for (ParameterId id = 0; id < std::ssize(layout_.parameters()); ++id) {
      const Parameter& parameter = layout_.parameters()[id];
      const TensorInfo* tensor =
          server_state().find(fmt::format("{}{}/{}", kSharedPrefix, vector, parameter.name));
      if (tensor == nullptr || !WeightLayout::is_in(parameter, Part::Changing)) continue;
      ensure(tensor->type == kFloat32 && tensor->shape == parameter.shape,
             "a shared vector has the model's shapes");
      parameter.layout().store(server_state().floats(*tensor).data(), &staging_[layout_.offset(id)]);
    }
    device_.upload_all(std::exchange(target, target + layout_.changing_floats()), staging_);
  }
}

Tensors DeviceModel::isolate(const std::function<void()>& add) {
  if (!sum_is_aside_) download_changing(sum(), set_aside_);
  sum_is_aside_ = true;
  device_.zero(sum(), layout_.changing_floats() * kFloatBytes);
  add();
  download_changing(sum(), staging_);
  return layout_.unpack(staging_, Part::Changing);
}

void DeviceModel::reinstate_sum() {
  if (sum_is_aside_) device_.upload_all(sum(), set_aside_);
  sum_is_aside_ = false;
}

void DeviceModel::download_changing(const void* source, std::vector<float>& floats) const {
  floats.resize(layout_.changing_floats());
  device_.download(std::as_writable_bytes(std::span(floats)), source);
}

}  // namespace covey
