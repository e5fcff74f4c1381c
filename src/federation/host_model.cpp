#include "federation/host_model.h"

#include <fcntl.h>
#include <sys/mman.h>

#include <algorithm>
#include <cmath>
#include <cstring>

#include "base/checksum.h"
#include "base/machine.h"
#include "base/portable.h"
#include "base/text.h"
#include "federation/buffers.h"
#include "federation/differences.h"

namespace covey {
namespace {

template <class Real>
void step_reals(const TensorInfo& tensor, std::byte* weights, std::span<Real> sum, Real scale,
                const ServerRule& rule, std::span<std::vector<float>> states) {
  std::vector<Real> values;
  for_each_piece(tensor, [&](int64_t first, int64_t count) {
    std::byte* stored = weights + first * tensor.type.bytes;
    values.resize(count);
    convert(tensor.type, stored, std::span(values));
    for (int64_t i = 0; i < count && states.empty(); ++i) values[i] += rule.lr * (scale * sum[first + i]);
    for (int64_t i = 0; i < count && !states.empty(); ++i) {
      const auto direction = static_cast<float>(scale * sum[first + i]);
      float& moment = states[0][first + i];
      values[i] += states.size() == 1 ? sgd_step(rule, direction, 0, moment)
                                      : adaptive_step(rule, direction, 0, moment, states[1][first + i]);
    }
    store_reals(tensor.type, std::span<const Real>(values), stored);
  });
  std::ranges::fill(sum, 0);
}

void step_integers(const TensorInfo& tensor, std::byte* weights, std::span<double> sum, double total_weight) {
  for (double& change : sum) {
    int64_t value = 0;
    convert(tensor.type, weights, std::span(&value, 1));
    // Whether a half rounds up depends on the value's parity, and on nothing else of it.
    const uint64_t odd = static_cast<uint64_t>(value) % 2;
    const uint64_t next = static_cast<uint64_t>(value) - odd +
                          std::llrint(static_cast<double>(odd) + std::exchange(change, 0) / total_weight);
    std::memcpy(weights, &next, tensor.type.bytes);
    weights += tensor.type.bytes;
  }
}

void require_room(const std::vector<TensorInfo>& layout, size_t optimizer_states) {
  double bytes = 0;
  for (const TensorInfo& tensor : layout) {
    const size_t sum = is_narrow(tensor.type) ? sizeof(float) : sizeof(double);
    const size_t states = tensor.type.is_real() ? optimizer_states * sizeof(float) : 0;
    bytes += static_cast<double>(element_count(tensor.shape)) *
             static_cast<double>(tensor.type.bytes + sum + states);
  }
  require_memory(bytes, "the model and the sum of its updates", "free some memory, or use a smaller model");
}

}  // namespace

HostModel::HostModel(const std::vector<TensorInfo>& layout, TensorRoles roles,
                     std::vector<OptimizerState> states)
    : layout_(layout), roles_(std::move(roles)), states_(std::move(states)) {
  require_room(layout, states_.size());
  int64_t bytes = 1;
  for (const TensorInfo& tensor : layout) {
    const int64_t count = element_count(tensor.shape);
    bytes = std::max(bytes, tensor.offset + count * tensor.type.bytes);
    positions_[tensor.name] = pending_.size();
    Pending& pending = pending_.emplace_back();
    pending.is_statistic = matches_any(roles_.buffers, tensor.name);
    pending.changes = !roles_.frozen.contains(tensor.name) && !roles_.aliases.contains(tensor.name);
    if (!pending.changes) continue;
    is_narrow(tensor.type) ? pending.narrow_sum.resize(count) : pending.wide_sum.resize(count);
    if (!tensor.type.is_real() || pending.is_statistic) continue;
    for (const OptimizerState& state : states_) pending.states.emplace_back(count, state.initial);
  }
  Descriptor file = memory_file("covey-model");
  errno = posix_fallocate(file.get(), 0, bytes);
  void* start =
      errno == 0 ? mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file.get(), 0) : MAP_FAILED;
  if (start == MAP_FAILED) throw system_failure("make room for the model");
  weights_.reset(static_cast<std::byte*>(start), [bytes](std::byte* block) { munmap(block, bytes); });
  // Opened again for reading only, so that a worker's slip cannot change the model.
  readable_ = Descriptor(open(fmt::format("/proc/self/fd/{}", file.get()).c_str(), O_RDONLY | O_CLOEXEC));
  if (!readable_) readable_ = std::move(file);
}

template <class Take>
void HostModel::for_each_difference(const StoredTensors& update, Take take) const {
  std::vector<std::byte> stored(kPieceElements * sizeof(double));
  std::vector<float> narrow;
  std::vector<double> wide;
  for (const TensorInfo& tensor : update.tensors) {
    const size_t index = positions_.at(tensor.name);
    if (!pending_[index].changes) continue;
    const ElementType type = tensor.type;
    for_each_piece(tensor, [&](int64_t first, int64_t count) {
      read_part(update, tensor, first * type.bytes, std::span(stored).first(count * type.bytes));
      // Decoded differences have a type of their own.
      const ElementType own_type = layout_[index].type;
      const std::byte* current = weights_of(layout_[index]) + first * own_type.bytes;
      const std::byte* global = update.is_difference ? nullptr : current;
      if (is_narrow(type)) {
        narrow.resize(count);
        subtract<float>(type, stored.data(), global, narrow);
        if (pending_[index].is_mask) clear_masked(own_type, current, narrow);
        return take(index, first, narrow);
      }
      wide.resize(count);
      (type.is_real() ? subtract<double, double> : subtract<int64_t, double>)(type, stored.data(), global,
                                                                              wide);
      if (pending_[index].is_mask) clear_masked(own_type, current, wide);
      take(index, first, wide);
    });
  }
}

std::string HostModel::find_fault(const StoredTensors& update) const {
  TensorNames omitted = roles_.frozen;
  for (const auto& [alias, name] : roles_.aliases) omitted.insert(alias);
  for (const TensorInfo& tensor : update.tensors) omitted.erase(tensor.name);
  std::string fault = first_difference(update.tensors, without(layout_, omitted), "the update");
  if (!fault.empty()) return fault;
  for_each_difference(update, [&](size_t index, int64_t /*first*/, const auto& differences) {
    if (fault.empty()) fault = fault_in(differences, layout_[index].name);
  });
  return fault;
}

void HostModel::add_to_sum(const StoredTensors& update, UpdateFactor factors) {
  for_each_difference(update, [&]<class T>(size_t index, int64_t first, const std::vector<T>& differences) {
    T* sum =
        std::get<T*>(std::tuple(pending_[index].narrow_sum.data(), pending_[index].wide_sum.data())) + first;
    const float factor = is_parameter(index) ? factors.parameters : factors.statistics;
    for (size_t i = 0; i < differences.size(); ++i) sum[i] += factor * differences[i];
  });
}

Tensors HostModel::zeros() const {
  Tensors result;
  for (const ChangingTensor& tensor : changing_tensors()) result.add_floats(tensor.name, tensor.shape);
  return result;
}

void HostModel::add_to_side_sum(int side, const StoredTensors& update, float factor) {
  if (!side_sums_.contains(side)) side_sums_[side] = zeros();
  Tensors& sum = side_sums_[side];
  for_each_difference(update, [&](size_t index, int64_t first, const auto& differences) {
    const TensorInfo* tensor = sum.find(layout_[index].name);
    if (tensor == nullptr) return;
    float* values = sum.floats(*tensor).data() + first;
    for (const auto difference : differences) *values++ += factor * static_cast<float>(difference);
  });
}

std::vector<TensorInfo> HostModel::summed_tensors() const {
  std::vector<TensorInfo> tensors = layout_;
  std::erase_if(tensors,
                [&](const TensorInfo& tensor) { return !pending_[positions_.at(tensor.name)].changes; });
  return tensors;
}

void HostModel::add_multiples(const std::string& name, std::optional<int> side,
                              std::span<const int32_t> multiples, double unit) {
  const auto add_to = [&]<class Real>(std::span<Real> sum) {
    for (size_t i = 0; i < sum.size(); ++i) sum[i] += static_cast<Real>(multiples[i] * unit);
  };
  if (!side) {
    add_to(std::span(pending_[positions_.at(name)].narrow_sum));
    return add_to(std::span(pending_[positions_.at(name)].wide_sum));
  }
  if (!side_sums_.contains(*side)) side_sums_[*side] = zeros();
  if (const TensorInfo* tensor = side_sums_[*side].find(name)) add_to(side_sums_[*side].floats(*tensor));
}

Tensors HostModel::take_side_sum(int side) {
  auto sum = side_sums_.extract(side);
  return sum ? std::move(sum.mapped()) : zeros();
}

Tensors HostModel::fetch(const StoredTensors& update) const {
  Tensors result = zeros();
  for_each_difference(update, [&](size_t index, int64_t first, const auto& differences) {
    if (const TensorInfo* tensor = result.find(layout_[index].name)) {
      std::ranges::copy(differences, result.floats(*tensor).begin() + first);
    }
  });
  return result;
}

double HostModel::norm(const StoredTensors& update) const {
  double squares = 0;
  for_each_difference(update, [&](size_t /*index*/, int64_t /*first*/, const auto& differences) {
    for (const double value : differences) squares += value * value;
  });
  return std::sqrt(squares);
}

std::vector<ChangingTensor> HostModel::changing_tensors() const {
  std::vector<ChangingTensor> tensors;
  for (size_t index = 0; index < layout_.size(); ++index) {
    const TensorInfo& tensor = layout_[index];
    if (tensor.type.is_real() && pending_[index].changes) {
      tensors.push_back({tensor.name, tensor.shape, pending_[index].is_statistic, tensor.type.bytes});
    }
  }
  return tensors;
}

std::vector<std::string> HostModel::counters() const {
  std::vector<std::string> names;
  for (const TensorInfo& tensor : layout_) {
    if (!tensor.type.is_real() && pending_[positions_.at(tensor.name)].changes) names.push_back(tensor.name);
  }
  return names;
}

void HostModel::start_sum(const std::function<void(std::span<float>)>& fill) {
  int64_t total = 0;
  for (const ChangingTensor& tensor : changing_tensors()) total += element_count(tensor.shape);
  std::vector<float> noise(total);
  fill(noise);
  const float* next = noise.data();
  for (size_t index = 0; index < layout_.size(); ++index) {
    if (!layout_[index].type.is_real()) continue;
    for (float& value : pending_[index].narrow_sum) value = *next++;
    for (double& value : pending_[index].wide_sum) value = *next++;
  }
}

void HostModel::step(const ServerRule& rule, double total_weight) {
  step_scaled(rule, 1 / total_weight, total_weight);
}

void HostModel::step_along(const Tensors& direction, const ServerRule& rule, double total_weight) {
  for (const TensorInfo& tensor : direction.entries()) {
    const size_t index = positions_.at(tensor.name);
    const std::span<const float> values = direction.floats(tensor);
    is_narrow(layout_[index].type) ? pending_[index].narrow_sum.assign(values.begin(), values.end())
                                   : pending_[index].wide_sum.assign(values.begin(), values.end());
  }
  step_scaled(rule, 1, total_weight);
}

bool HostModel::is_parameter(size_t index) const {
  return layout_[index].type.is_real() && !pending_[index].is_statistic;
}

void HostModel::step_scaled(const ServerRule& rule, double real_scale, double total_weight) {
  // Statistics and counters move even if a program never steps its optimiser.
  bool has_parameters = false;
  for (size_t index = 0; index < layout_.size(); ++index)
    has_parameters = has_parameters || is_parameter(index);
  for (size_t index = 0; index < layout_.size(); ++index) {
    const TensorInfo& tensor = layout_[index];
    Pending& pending = pending_[index];
    if (!pending.changes) continue;
    const ServerRule own = pending.is_statistic ? ServerRule() : rule;
    const std::span bytes(weights_of(tensor), tensor.byte_count());
    const bool is_watched = !record_.has_changed_weights && (is_parameter(index) || !has_parameters);
    const uint64_t before = is_watched ? checksum(bytes) : 0;
    const double scale = real_scale * own.direction_scale;
    if (is_narrow(tensor.type)) {
      step_reals<float>(tensor, weights_of(tensor), pending.narrow_sum, static_cast<float>(scale), own,
                        pending.states);
    } else if (tensor.type.is_real()) {
      step_reals<double>(tensor, weights_of(tensor), pending.wide_sum, scale, own, pending.states);
    } else {
      step_integers(tensor, weights_of(tensor), pending.wide_sum, total_weight);
    }
    if (is_watched) record_.has_changed_weights = checksum(bytes) != before;
  }
  for (const auto& [alias, name] : roles_.aliases) {
    const TensorInfo& tensor = layout_[positions_.at(name)];
    std::copy_n(weights_of(tensor), tensor.byte_count(), weights_of(layout_[positions_.at(alias)]));
  }
}

Tensors HostModel::fetch_mean(double total_weight) {
  Tensors mean;
  const auto divided = [&](double sum) { return static_cast<float>(sum / total_weight); };
  for (const ChangingTensor& tensor : changing_tensors()) {
    const Pending& pending = pending_[positions_.at(tensor.name)];
    const std::span<float> values = mean.add_floats(tensor.name, tensor.shape);
    std::ranges::transform(pending.narrow_sum, values.begin(), divided);
    std::ranges::transform(pending.wide_sum, values.begin(), divided);
  }
  return mean;
}

Tensors HostModel::fetch_weights() {
  Tensors weights;
  weights.reserve(layout_);
  for (const TensorInfo& tensor : layout_) {
    const std::span<std::byte> copy = weights.add(tensor.name, tensor.type, tensor.shape);
    std::copy_n(weights_of(tensor), copy.size(), copy.begin());
  }
  return weights;
}

ModelState HostModel::save() {
  // A state is saved only for a checkpoint.
  record_.add_checkpoint();
  ModelState state{.weights = fetch_weights(), .metadata = metadata_, .record = record_};
  save_server_state(state);
  for (size_t index = 0; index < layout_.size(); ++index) {
    const TensorInfo& tensor = layout_[index];
    if (pending_[index].is_mask) state.masks.push_back(tensor.name);
    for (size_t which = 0; which < pending_[index].states.size(); ++which) {
      std::ranges::copy(pending_[index].states[which],
                        state.optimizer[states_[which].name].add_floats(tensor.name, tensor.shape).begin());
    }
  }
  return state;
}

void HostModel::go_on_from(const ModelState& state, int round) {
  restore(state);
  record_ = state.record.value_or(TrainingRecord::starting_after(round));
}

void HostModel::restore(const ModelState& state) {
  metadata_ = state.metadata;
  restore_server_state(state);
  for (size_t index = 0; index < layout_.size(); ++index) {
    const TensorInfo& tensor = layout_[index];
    const TensorInfo& saved = state.weights.at(tensor.name);
    ensure(saved.type == tensor.type && saved.shape == tensor.shape, "restored weights are the model's");
    std::ranges::copy(state.weights.bytes(saved), weights_of(tensor));
    pending_[index].is_mask = !all_finite(saved.type, state.weights.bytes(saved));
    for (size_t which = 0; which < pending_[index].states.size(); ++which) {
      const auto group = state.optimizer.find(states_[which].name);
      const TensorInfo* moments = group != state.optimizer.end() ? group->second.find(tensor.name) : nullptr;
      if (moments == nullptr || moments->shape != tensor.shape) continue;
      std::ranges::copy(group->second.floats(*moments), pending_[index].states[which].begin());
    }
  }
}

}  // namespace covey
