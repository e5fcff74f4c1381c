#include "engine/feed.h"

#include <algorithm>
#include <map>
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
      joined_(std::make_shared<LargeArray<float>>(
          target_width_ > dataset.target_width ? dataset.target_rows(examples) : LargeArray<float>())),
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

bool Feed::cuts_patches(const Plan& plan) const {
  return plan.mode == Mode::Training && !examples_.scans.values.empty();
}

// For each slot. Every use of a scan has a patch of its own.
int64_t Feed::staged_examples(const Plan& plan) const {
  return cuts_patches(plan) ? plan.client_rows : staged_ ? plan.client_examples : 0;
}

int64_t Feed::bytes_per_slot(const Plan& plan) const {
  return staged_examples(plan) * bytes_per_example();
}

void Feed::reserve(const Plan& plan, int64_t slots, Frame& frame) {
  cuts_ = cuts_patches(plan);
  if (staged_ || cuts_) {
    const int64_t count = slots * staged_examples(plan);
    values_ = device_.allocate(count * examples_.example_bytes);
    labels_ = device_.allocate(count * kIndexBytes);
    if (target_width_ > 0) {
      targets_ = device_.allocate(count * target_width_ * int64_t{sizeof(float)});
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

std::vector<int32_t> Feed::load(std::span<const Slot> slots, std::span<const int32_t> order) {
  if (order.empty()) return {};
  if (cuts_) return stage_patches(slots, order);
  if (staged_ || !values_) read_ahead(order);
  return staged_ ? stage(order) : std::vector(order.begin(), order.end());
}

// The disk then works on the later clients' examples while the first clients train.
void Feed::read_ahead(std::span<const int32_t> order) const {
  if (examples_.values.file().empty() && examples_.targets.file().empty()) return;
  constexpr size_t kRowsAtOnce = 256;
  const LargeArray<float>& targets = joined_->empty() ? examples_.targets : *joined_;
  for (; !order.empty(); order = order.subspan(std::min(order.size(), kRowsAtOnce))) {
    std::vector rows(order.begin(), order.begin() + std::min<ptrdiff_t>(std::ssize(order), kRowsAtOnce));
    std::ranges::sort(rows);
    for (size_t start = 0, end = 1; end <= rows.size(); ++end) {
      if (end < rows.size() && rows[end] - rows[end - 1] <= 1) continue;
      const int64_t count = rows[end - 1] - rows[start] + 1;
      examples_.values.read_ahead(rows[start] * examples_.example_bytes, count * examples_.example_bytes);
      targets.read_ahead(rows[start] * target_width_, count * target_width_);
      start = end;
    }
  }
}

std::vector<int32_t> Feed::stage_patches(std::span<const Slot> slots, std::span<const int32_t> order) {
  std::map<int, RandomKey> keys;  // by each slot's first row
  for (const Slot& slot : slots) {
    if (!keys.contains(slot.first) || slot.examples > 0) keys[slot.first] = slot.dropout_key;
  }
  std::vector<int32_t> places(order.size());
  std::vector<std::byte> values(examples_.example_bytes);
  std::vector<float> labels(target_width_);
  for (int row = 0; row < std::ssize(order); ++row) {
    const auto& [first, key] = *std::prev(keys.upper_bound(row));
    const Voxel corner = examples_.scans.draw(order[row], patch_key(key, row - first));
    examples_.scans.cut(order[row], corner, values.data(), labels.data());
    device_.upload_all(static_cast<std::byte*>(values_.get()) + row * std::ssize(values), values);
    device_.upload_all(static_cast<float*>(targets_.get()) + row * target_width_, labels);
    places[row] = row;
  }
  device_.upload_all(labels_.get(), std::vector<int32_t>(order.size()));
  return places;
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
    const std::byte* start = examples_.values.begin() + example * examples_.example_bytes;
    piece.insert(piece.end(), start, start + examples_.example_bytes);
    if (std::ssize(piece) >= kPieceBytes) send_piece();
  }
  send_piece();
  device_.upload_all(labels_.get(), labels);
  if (target_width_ > 0) device_.upload_all(targets_.get(), targets);
  return staged_order;
}

}  // namespace covey
