#include "engine/workspace.h"

#include <algorithm>
#include <array>
#include <numeric>

#include "base/error.h"

namespace covey {

Slot& Wave::add_client(int examples, int steps, int batch) {
  Slot& slot = slots.emplace_back();
  slot.examples = examples;
  slot.steps = steps;
  slot.first = static_cast<int>(order.size());
  slot.rows = rows_of_step(slot, batch);
  return slot;
}

std::vector<int> Wave::sort_slots() {
  std::vector<int> places(slots.size());
  std::iota(places.begin(), places.end(), 0);
  if (std::ranges::is_sorted(slots, std::greater(), &Slot::steps)) return places;
  std::vector<int> sources = places;
  std::ranges::stable_sort(sources, std::greater(), [&](int index) { return slots[index].steps; });
  const std::vector<Slot> unsorted = slots;
  const std::vector<float> their_numbers = numbers;
  const int64_t each = std::ssize(numbers) / std::ssize(slots);
  for (int place = 0; place < std::ssize(slots); ++place) {
    slots[place] = unsorted[sources[place]];
    std::copy_n(their_numbers.begin() + sources[place] * each, each, numbers.begin() + place * each);
    places[sources[place]] = place;
  }
  return places;
}

Workspace::Footprint Workspace::footprint(const Plan& plan, const Feed& feed) {
  const int64_t copies = plan.mode == Mode::Evaluation ? 0 : 1 + plan.moments;
  const int64_t arrays_of_lane = (plan.stores_gradients ? 1 : 0) + (plan.has_anchor ? 1 : 0);
  const int64_t words_of_row = plan.kept_width + (plan.clips_examples ? 2 : 1);
  return {int64_t{sizeof(Slot)} + feed.bytes_per_slot(plan) +
              (plan.client_rows * words_of_row + copies * plan.weights.stored_floats() + plan.number_floats) *
                  kFloatBytes,
          (plan.scratch_floats + arrays_of_lane * plan.weights.stored_floats() + plan.total_floats()) *
              kFloatBytes};
}

Workspace::Workspace(Device& device, Plan plan, const SharedMemory& shared, Feed feed,
                     const Concurrency& concurrency)
    : device_(device),
      plan_(std::move(plan)),
      shared_(shared),
      feed_(std::move(feed)),
      concurrency_(concurrency),
      capacity_(concurrency.slots),
      row_capacity_(round_up(int64_t{capacity_} * plan_.client_rows, kAlignedFloats)),
      wave_(device.allocate(slot_bytes() + row_capacity_ * int64_t{sizeof(int32_t)})),
      totals_(device.allocate(plan_.runs * int64_t{sizeof(FactorTotals)})),
      one_(device.copy_of(std::array{1.0F})),
      scratch_(device.allocate(concurrency.lanes * plan_.scratch_floats * kFloatBytes)) {
  const int64_t local_bytes = capacity_ * plan_.weights.stored_floats() * kFloatBytes;
  if (plan_.mode == Mode::Training) local_ = device.allocate(local_bytes);
  if (plan_.moments >= 1) velocity_ = device.allocate(local_bytes);
  if (plan_.moments == 2) variance_ = device.allocate(local_bytes);
  if (plan_.stores_gradients) {
    // The padding between tensors is never written, and must not move a weight or enter a norm.
    gradient_ = device.zeros(concurrency.lanes * plan_.weights.stored_floats());
  }
  if (plan_.has_anchor) anchor_ = device.zeros(concurrency.lanes * plan_.weights.stored_floats());
  if (plan_.number_floats > 0) numbers_ = device.allocate(capacity_ * plan_.number_floats * kFloatBytes);
  if (plan_.clips_examples) {
    total_ = device.allocate(concurrency.lanes * plan_.total_floats() * kFloatBytes);
    marks_ = device.allocate(row_capacity_ * int64_t{sizeof(int32_t)});
  }
  if (plan_.kept_width > 0) {
    kept_ = device.allocate(row_capacity_ * plan_.kept_width * kFloatBytes);
    age_weights_ = device.allocate(table_floats() * plan_.runs * kFloatBytes);
    base_weights_ = device.allocate(table_floats() * plan_.runs * kFloatBytes);
  }
  frame_.slots = data_of<Slot>(wave_);
  frame_.order = reinterpret_cast<const int32_t*>(frame_.slots + capacity_);
  frame_.marks = data_of<int32_t>(marks_);
  frame_.totals = data_of<FactorTotals>(totals_);
  frame_.batch = plan_.batch;
  frame_.age_weights = data_of<float>(age_weights_);
  frame_.base_weights = data_of<float>(base_weights_);
  frame_.table_floats = table_floats();
  feed_.reserve(plan_, capacity_, frame_);
  executor_ = bind(plan_);
}

std::unique_ptr<Executor> Workspace::bind(Plan plan) {
  plan.for_each_ref([&](Ref& ref) {
    bind_ref(ref);
    if (ref.base != nullptr) ref.base += ref.offset;
  });
  return device_.bind(plan, frame_, concurrency_);
}

void Workspace::bind_ref(Ref& ref) const {
  const ModelArrays& models = shared_.models;
  const auto bind_weights = [&](float* all, int64_t stride) {
    if (all == nullptr) return;
    ref.base = all + plan_.weights.offset(ref.id);
    ref.stride = stride;
  };
  switch (ref.space) {
    case Space::None:
      break;
    case Space::One:
      ref.base = data_of<float>(one_);
      break;
    case Space::Global:
      return bind_weights(models.weights(0), plan_.weights.total_floats());
    case Space::Anchor:
      return bind_weights(data_of<float>(anchor_), plan_.weights.stored_floats());
    case Space::Shared:
      return bind_weights(models.shared(0), models.shared_floats());
    case Space::State:
    case Space::NextState:
      return bind_weights(shared_.states, plan_.state_floats);
    case Space::Numbers:
      return bind_weights(data_of<float>(numbers_), plan_.number_floats);
    case Space::Total:
      return bind_weights(data_of<float>(total_), plan_.total_floats());
    case Space::Sum:
      return bind_weights(models.sum(0), plan_.weights.changing_floats());
    case Space::Local:
      return bind_weights(local_ ? local() : shared_.local, plan_.weights.stored_floats());
    case Space::Velocity:
      return bind_weights(data_of<float>(velocity_), plan_.weights.stored_floats());
    case Space::Variance:
      return bind_weights(data_of<float>(variance_), plan_.weights.stored_floats());
    case Space::Gradient:
      return bind_weights(data_of<float>(gradient_), plan_.weights.stored_floats());
    case Space::Scratch:
      ref.base = data_of<float>(scratch_) + plan_.buffer_offsets[ref.id];
      ref.stride = plan_.scratch_floats;
      break;
    case Space::Batch:
    case Space::Past:
    case Space::Wave:
      ref.base = data_of<float>(kept_) + plan_.buffer_offsets[ref.id] * row_capacity_;
      ref.stride = plan_.step.buffer_widths[ref.id];
      break;
  }
}

void Workspace::set_step_weights(int run, const StepWeights& weights) {
  ensure(kept_ && std::ssize(weights.age) <= table_floats(), "the step weights fit their tables");
  device_.upload_all(data_of<float>(age_weights_) + run * table_floats(), weights.age);
  device_.upload_all(data_of<float>(base_weights_) + run * table_floats(), weights.base);
}

void Workspace::run(Wave& wave, Executor* other) {
  start(wave, other);
  start_reading(wave)();
}

std::vector<float> Workspace::outputs(const Wave& wave) {
  Ref kept = plan_.step.outputs;
  bind_ref(kept);
  std::vector<float> values(wave.order.size() * kept.stride);
  device_.download(std::as_writable_bytes(std::span(values)), kept.base);
  return values;
}

void Workspace::start(const Wave& wave, Executor* other) {
  ensure(std::ssize(wave.slots) <= capacity_ && std::ssize(wave.order) <= row_capacity_,
         "the wave fits its workspace");
  const std::vector<int32_t> order = feed_.load(wave.slots, wave.order);
  // A launch may cover more slots than the wave has. The spare ones are zeros, which read as finished.
  std::vector<std::byte> bytes(slot_bytes() + std::span(order).size_bytes());
  std::ranges::copy(std::as_bytes(std::span(wave.slots)), bytes.begin());
  std::ranges::copy(std::as_bytes(std::span(order)), bytes.begin() + slot_bytes());
  device_.upload(wave_.get(), bytes);
  if (!wave.marks.empty()) device_.upload_all(marks_.get(), wave.marks);
  if (!wave.numbers.empty()) device_.upload_all(numbers_.get(), wave.numbers);
  (other != nullptr ? *other : *executor_).run_clients(wave.slots);
}

std::function<void()> Workspace::start_reading(Wave& wave) {
  return device_.start_download(std::as_writable_bytes(std::span(wave.slots)), wave_.get());
}

void Workspace::update_factors(const Wave& wave) {
  device_.upload_all(wave_.get(), wave.slots);
}

}  // namespace covey
