// What the round loop needs from any place that trains clients.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/philox.h"
#include "federation/server_rule.h"
#include "job/job.h"
#include "tensor/tensors.h"

namespace covey {

// Sums rather than means, so that metrics combine exactly.
struct Metrics {
  double loss_sum = 0;
  int64_t correct = 0;
  int64_t count = 0;

  double loss() const { return loss_sum / static_cast<double>(count); }
  double accuracy() const { return static_cast<double>(correct) / static_cast<double>(count); }

  Metrics& operator+=(const Metrics& other) {
    loss_sum += other.loss_sum;
    correct += other.correct;
    count += other.count;
    return *this;
  }
};

struct ClientTask {
  int client = 0;
  RandomKey key;  // the source of all this client's draws in this round
};

struct RoundRequest {
  std::vector<ClientTask> tasks;
  LocalSpec local;
};

struct ClientReport {
  int client = 0;
  int64_t examples = 0;
  Metrics train;
  std::string fault;  // why the update cannot be used; empty if it can
};

// The updates (client minus global) of some of a round's clients. They stay where they were computed, and
// are valid only inside the callback that is handed them.
class Updates {
 public:
  virtual ~Updates() = default;

  virtual std::span<const ClientReport> reports() const = 0;

  // Adds each update, times its factor, to the global model's pending sum. A faulty one's factor must be 0.
  virtual void add_to_sum(std::span<const float> factors) = 0;

  // Copies one sound update to the host. Slow: for the rules that need whole updates.
  virtual Tensors fetch(int index) = 0;

  // The L2 norm of one sound update.
  virtual double norm(int index);
};

// All that must be stored to go on from a round.
struct ModelState {
  Tensors weights;
  Tensors velocity;  // of the server's momentum; empty if it has none
};

// The global weights, the pending sum of updates and the server optimiser's state, on the trainer's device.
class GlobalModel {
 public:
  virtual ~GlobalModel() = default;

  // Applies the rule along `scale` times the pending sum, and clears that sum. May return before it is done.
  virtual void step(const ServerRule& rule, float scale) = 0;
  virtual void wait() = 0;

  virtual ModelState save() = 0;
  virtual void restore(const ModelState& state) = 0;
};

struct DeviceUsage {
  std::string kind;  // "cpu" or "cuda"
  std::string name;
  std::optional<std::string> uuid;
  double busy_seconds = 0;  // since the device was opened; on the CPU, the mean over its threads
  int64_t peak_memory_bytes = 0;
};

class Trainer {
 public:
  virtual ~Trainer() = default;

  virtual int client_count() const = 0;
  virtual std::string client_name(int client) const = 0;
  virtual GlobalModel& model() = 0;

  // Trains the clients from the global weights, and hands `take` their updates, a group at a time and in
  // an order that depends only on the request. Throws if a signal stops it; the weights are then unchanged.
  virtual void train(const RoundRequest& request, const std::function<void(Updates&)>& take) = 0;

  // Scores the global weights on the test data, if there is any.
  virtual std::optional<Metrics> evaluate() = 0;

  virtual std::vector<DeviceUsage> usage() = 0;
};

}  // namespace covey
