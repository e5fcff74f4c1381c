#include "engine/feed.h"

#include <numeric>

namespace covey {

Feed::Feed(Device& device, const Dataset& dataset, const Examples& examples)
    : device_(device), examples_(examples) {
  std::vector<float> scale;
  std::vector<float> shift;
  for (size_t channel = 0; channel < dataset.mean.size(); ++channel) {
    const double deviation = dataset.deviation[channel];
    scale.push_back(static_cast<float>((examples.is_uint8 ? 1.0 / 255 : 1) / deviation));
    shift.push_back(static_cast<float>(-dataset.mean[channel] / deviation));
  }
  scale_ = device.copy_of(scale);
  shift_ = device.copy_of(shift);
  if (device.reads_host_memory()) return;
  staged_ = (examples.example_bytes + int64_t{sizeof(int32_t)}) * examples.count() > device.free_bytes() / 2;
  if (staged_) return;
  values_ = device.copy_of(examples.values);
  labels_ = device.copy_of(examples.labels);
}

int64_t Feed::bytes_per_row() const {
  constexpr int64_t kIndexBytes = sizeof(int32_t);
  return staged_ ? examples_.example_bytes + 2 * kIndexBytes : kIndexBytes;
}

void Feed::reserve(int64_t rows, Frame& frame) {
  if (staged_) {
    std::vector<int32_t> identity(rows);
    std::iota(identity.begin(), identity.end(), 0);
    order_ = device_.copy_of(identity);
    values_ = device_.allocate(rows * examples_.example_bytes);
    labels_ = device_.allocate(rows * int64_t{sizeof(int32_t)});
  } else {
    order_ = device_.allocate(rows * int64_t{sizeof(int32_t)});
  }
  frame.order = data_of<int32_t>(order_);
  frame.values = values_ ? values_.get() : static_cast<const void*>(examples_.values.data());
  frame.labels = labels_ ? data_of<int32_t>(labels_) : examples_.labels.data();
  frame.example_bytes = examples_.example_bytes;
  frame.is_uint8 = examples_.is_uint8;
  frame.scale = data_of<float>(scale_);
  frame.shift = data_of<float>(shift_);
}

void Feed::load(std::span<const int32_t> order) {
  if (!staged_) return device_.upload_all(order_.get(), order);
  std::vector<std::byte> values;
  std::vector<int32_t> labels;
  values.reserve(order.size() * examples_.example_bytes);
  for (const int32_t example : order) {
    const auto start = examples_.values.begin() + example * examples_.example_bytes;
    values.insert(values.end(), start, start + examples_.example_bytes);
    labels.push_back(examples_.labels[example]);
  }
  device_.upload_all(values_.get(), values);
  device_.upload_all(labels_.get(), labels);
}

}  // namespace covey
