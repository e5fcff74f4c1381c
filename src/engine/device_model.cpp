#include "engine/device_model.h"

#include "base/error.h"

namespace covey {

DeviceModel::DeviceModel(Device& device, WeightLayout layout, bool has_momentum, int threads)
    : device_(device),
      layout_(std::move(layout)),
      threads_(threads),
      weights_(zeros()),
      sum_(zeros()),
      velocity_(has_momentum ? zeros() : nullptr) {}

int64_t DeviceModel::bytes_needed(const WeightLayout& layout, bool has_momentum) {
  return layout.total_floats() * int64_t{sizeof(float)} * (has_momentum ? 3 : 2);
}

void DeviceModel::step(const ServerRule& rule, float scale) {
  ensure(rule.momentum == 0 || velocity_, "a model stepped with momentum has room for it");
  device_.server_step({rule, scale, weights(), sum(), data_of<float>(velocity_), layout_.total_floats()},
                      threads_);
}

ModelState DeviceModel::save() {
  return {layout_.unpack(download(weights_)), velocity_ ? layout_.unpack(download(velocity_)) : Tensors()};
}

void DeviceModel::restore(const ModelState& state) {
  device_.upload_all(weights(), layout_.pack(state.weights));
  if (!velocity_) return;
  const bool fresh = state.velocity.entries().empty();
  device_.upload_all(velocity_.get(),
                     fresh ? std::vector<float>(layout_.total_floats()) : layout_.pack(state.velocity));
}

Tensors DeviceModel::isolate(const std::function<void()>& add) {
  const std::vector<float> pending = download(sum_);
  device_.zero(sum(), layout_.total_floats() * int64_t{sizeof(float)});
  add();
  Tensors added = layout_.unpack(download(sum_));
  device_.upload_all(sum(), pending);
  return added;
}

Memory DeviceModel::zeros() const {
  const int64_t bytes = layout_.total_floats() * int64_t{sizeof(float)};
  Memory memory = device_.allocate(bytes);
  device_.zero(memory.get(), bytes);
  return memory;
}

std::vector<float> DeviceModel::download(const Memory& memory) const {
  std::vector<float> floats(layout_.total_floats());
  device_.download(std::as_writable_bytes(std::span(floats)), memory.get());
  return floats;
}

}  // namespace covey
