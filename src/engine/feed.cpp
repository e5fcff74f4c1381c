#include "engine/feed.h"

#include <algorithm>
#include <unordered_map>

#include "base/units.h"

namespace covey {
namespace {

constexpr int64_t kIndexBytes = sizeof(int32_t);
constexpr int64_t kPieceBytes = kMiB;

}  // namespace

Feed::Feed(Device& device, const Dataset& dataset, const Examples& examples)
    : device_(device),
      examples_(examples),
      target_width_(dataset.target_row_width()),
      joined_(std::make_shared<std::vector<float>>(
          target_width_ > dataset.target_width ? dataset.target_rows(examples) : std::vector<float>())),
      target_rows_(joined_->empty() ? examples.targets : *joined_) {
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
  staged_ = bytes_per_example() * examples.count() > device.free_bytes() / 2;
  if (staged_) return;
  values_ = device.copy_of(examples.values);
  labels_ = device.copy_of(examples.labels);
  if (target_width_ > 0) targets_ = device.copy_of(target_rows_);
}

int64_t Feed::bytes_per_example() const {
  return examples_.example_bytes + kIndexBytes + target_width_ * int64_t{sizeof(float)};
}

int64_t Feed::bytes_per_slot(const Plan& plan) const {
  return staged_ ? plan.client_examples * bytes_per_example() : 0;
}

void Feed::reserve(const Plan& plan, int64_t slots, Frame& frame) {
  if (staged_) {
    values_ = device_.allocate(slots * plan.client_examples * examples_.example_bytes);
    labels_ = device_.allocate(slots * plan.client_examples * kIndexBytes);
    if (target_width_ > 0) {
      targets_ = device_.allocate(slots * plan.client_examples * target_width_ * int64_t{sizeof(float)});
    }
  }
  frame.values = values_ ? values_.get() : static_cast<const void*>(examples_.values.data());
  frame.labels = labels_ ? static_cast<int32_t*>(labels_.get()) : examples_.labels.data();
  frame.targets = targets_ || target_width_ == 0 ? static_cast<float*>(targets_.get()) : target_rows_.data();
  frame.target_stride = static_cast<int>(target_width_);
  frame.example_bytes = examples_.example_bytes;
  frame.is_uint8 = examples_.is_uint8;
  frame.scale = static_cast<float*>(scale_.get());
  frame.shift = static_cast<float*>(shift_.get());
}

std::vector<int32_t> Feed::load(std::span<const int32_t> order) {
  return staged_ && !order.empty() ? stage(order) : std::vector(order.begin(), order.end());
}

// Copies each of the wave's examples once, however many epochs use it.
std::vector<int32_t> Feed::stage(std::span<const int32_t> order) {
  std::unordered_map<int32_t, int32_t> places(order.size());
  std::vector<int32_t> staged_order;
  std::vector<int32_t> labels;
  std::vector<float> targets;
  std::vector<std::byte> piece;
  std::byte* target = static_cast<std::byte*>(values_.get());
  const auto send_piece = [&] {
    if (!piece.empty()) device_.upload_all(target, piece);
    target += piece.size();
    piece.clear();
  };
  for (const int32_t example : order) {
    const auto [entry, is_new] = places.try_emplace(example, static_cast<int32_t>(labels.size()));
    staged_order.push_back(entry->second);
    if (!is_new) continue;
    labels.push_back(examples_.labels[example]);
    std::copy_n(target_rows_.begin() + example * target_width_, target_width_, std::back_inserter(targets));
    const auto start = examples_.values.begin() + example * examples_.example_bytes;
    piece.insert(piece.end(), start, start + examples_.example_bytes);
    if (std::ssize(piece) >= kPieceBytes) send_piece();
  }
  send_piece();
  device_.upload_all(labels_.get(), labels);
  if (target_width_ > 0) device_.upload_all(targets_.get(), targets);
  return staged_order;
}

}  // namespace covey
