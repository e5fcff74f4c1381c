// The global model in the host's memory, with tensors of any type, for trainers outside this process.
#pragma once

#include <memory>

#include "base/descriptor.h"
#include "federation/trainer.h"

namespace covey {

// A client's tensors in a file, which is read a piece at a time.
struct StoredTensors {
  int descriptor = -1;
  std::vector<TensorInfo> tensors;
  bool is_difference = false;  // from the global model
};

class HostModel final : public GlobalModel {
 public:
  // `buffers` are the name patterns of the tensors that bypass the server optimiser.
  HostModel(const std::vector<TensorInfo>& layout, const std::vector<std::string>& buffers,
            std::vector<OptimizerState> states);

  // The weights are a file that others can read, with the tensors at these offsets.
  int descriptor() const { return readable_.get(); }
  const std::vector<TensorInfo>& layout() const { return layout_; }

  // Why the update cannot be used; empty if it can. The next three take only one that can.
  std::string find_fault(const StoredTensors& update) const;
  void add_to_sum(const StoredTensors& update, float factor);
  Tensors fetch(const StoredTensors& update) const;
  double norm(const StoredTensors& update) const;

  std::vector<ChangingTensor> changing_tensors() const override;
  std::vector<std::string> counters() const override;
  void start_sum(const std::function<void(std::span<float>)>& fill) override;
  void step(const ServerRule& rule, double total_weight) override;
  void step_along(const Tensors& direction, const ServerRule& rule, double total_weight) override;
  void wait() override {}
  ModelState save() override;
  void restore(const ModelState& state) override;

 private:
  // What is kept for each tensor. Float64 and integer tensors are summed in doubles, and the rest in floats.
  struct Pending {
    bool is_statistic = false;
    std::vector<float> narrow_sum;
    std::vector<double> wide_sum;
    std::vector<std::vector<float>> states;
  };

  std::byte* weights_of(const TensorInfo& tensor) const { return weights_.get() + tensor.offset; }

  // Calls take(tensor's index, first element, differences) for every piece of the update.
  template <class Take>
  void for_each_difference(const StoredTensors& update, Take take) const;

  void step_scaled(const ServerRule& rule, double real_scale, double total_weight);

  std::vector<TensorInfo> layout_;
  std::map<std::string, size_t> positions_;
  std::vector<Pending> pending_;
  std::vector<OptimizerState> states_;
  Descriptor readable_;
  std::shared_ptr<std::byte> weights_;
  Metadata metadata_;
};

}  // namespace covey
