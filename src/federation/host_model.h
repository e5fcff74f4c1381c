// The global model in the host's memory, with tensors of any type, for trainers outside this process.
#pragma once

#include <memory>
#include <set>

#include "base/descriptor.h"
#include "federation/trainer.h"
#include "tensor/stored_tensors.h"

namespace covey {

// What a round does with each tensor, beside training it.
struct TensorRoles {
  std::vector<std::string> buffers = {};  // name patterns of those that bypass the server optimiser
  std::set<std::string> frozen = {};
  std::map<std::string, std::string> aliases = {};  // each follows the tensor that it names
};

class HostModel final : public GlobalModel {
 public:
  HostModel(const std::vector<TensorInfo>& layout, TensorRoles roles, std::vector<OptimizerState> states);

  // The weights are a file that others can read.
  StoredTensors stored() const { return {readable_.get(), layout_}; }

  // Restores the state, which is that after `round`.
  void go_on_from(const ModelState& state, int round);

  void set_metadata(Metadata metadata) { metadata_ = std::move(metadata); }

  // Why the update cannot be used; empty if it can. It need not have frozen tensors or aliases. The next
  // four take only one that can.
  std::string find_fault(const StoredTensors& update) const;
  void add_to_sum(const StoredTensors& update, UpdateFactor factor);
  void add_to_side_sum(int side, const StoredTensors& update, float factor);
  Tensors fetch(const StoredTensors& update) const;
  double norm(const StoredTensors& update) const;

  // Those that a round can change, counters too.
  std::vector<TensorInfo> summed_tensors() const;

  // Adds whole multiples of a unit to one of those, in the pending sum or a side sum.
  void add_multiples(const std::string& name, std::optional<int> side, std::span<const int32_t> multiples,
                     double unit);

  std::vector<ChangingTensor> changing_tensors() const override;
  std::vector<std::string> counters() const override;
  void start_sum(const std::function<void(std::span<float>)>& fill) override;
  void step(const ServerRule& rule, double total_weight) override;
  void step_along(const Tensors& direction, const ServerRule& rule, double total_weight) override;
  void wait() override {}
  Tensors fetch_mean(double total_weight) override;
  Tensors fetch_weights() override;
  Tensors take_side_sum(int side) override;
  ModelState save() override;
  void restore(const ModelState& state) override;
  TrainingRecord* record() override { return &record_; }

 private:
  // What is kept for each tensor. Float64 and integer tensors are summed in doubles, and the rest in floats.
  struct Pending {
    bool is_statistic = false;
    bool changes = true;
    bool is_mask = false;  // it has infinities, which stay as they are
    std::vector<float> narrow_sum;
    std::vector<double> wide_sum;
    std::vector<std::vector<float>> states;
  };

  std::byte* weights_of(const TensorInfo& tensor) const { return weights_.get() + tensor.offset; }

  // Calls take(tensor's index, first element, differences) for every piece of the update.
  template <class Take>
  void for_each_difference(const StoredTensors& update, Take take) const;

  Tensors zeros() const;  // of the changing tensors
  bool is_parameter(size_t index) const;
  void step_scaled(const ServerRule& rule, double real_scale, double total_weight);

  std::vector<TensorInfo> layout_;
  TensorRoles roles_;
  std::map<std::string, size_t> positions_;
  std::vector<Pending> pending_;
  std::vector<OptimizerState> states_;
  std::map<int, Tensors> side_sums_;
  Descriptor readable_;
  std::shared_ptr<std::byte> weights_;
  Metadata metadata_;
  TrainingRecord record_;
};

// One client's update, for the round loop. `stored` may be null if the report has a fault.
class StoredUpdate final : public Updates {
 public:
  StoredUpdate(HostModel& model, ClientReport report, const StoredTensors* stored)
      : model_(model), report_(std::move(report)), stored_(stored) {}

  std::span<const ClientReport> reports() const override { return {&report_, 1}; }
  void add_to_sum(std::span<const UpdateFactor> factors) override {
    if (factors[0].parameters != 0) model_.add_to_sum(*stored_, factors[0]);
  }
  void add_to_side_sum(int side, std::span<const UpdateFactor> factors) override {
    if (factors[0].parameters != 0) model_.add_to_side_sum(side, *stored_, factors[0].parameters);
  }
  Tensors fetch(int /*index*/) override { return model_.fetch(*stored_); }
  double norm(int /*index*/) override { return model_.norm(*stored_); }

 private:
  HostModel& model_;
  ClientReport report_;
  const StoredTensors* stored_;
};

}  // namespace covey
