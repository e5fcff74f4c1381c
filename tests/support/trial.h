// A small problem that the engine and the reference can both train.
#pragma once

#include <gtest/gtest.h>

#include <cmath>
#include <vector>

#include "engine/native_trainer.h"
#include "support/backends.h"
#include "support/reference_network.h"

namespace covey::testing {

class BackendTest : public ::testing::TestWithParam<Backend> {
 protected:
  void SetUp() override {
    device = GetParam().open();
    if (!device) {
      GTEST_SKIP() << "no CUDA driver, or no GPU for " << GetParam().name << "; ctest supplies a stand-in";
    }
  }

  // As a share of a tensor's size. TF32 keeps 11 bits of each factor, and fp32 keeps 24.
  static double tolerance() { return GetParam().tf32 ? 5e-3 : 1e-4; }

  std::unique_ptr<Device> device;
};

struct TrainedClient {
  ClientReport report;
  Weights update;
  double norm = 0;
};

struct Trial {
  // Random float inputs and weights, with clients of these sizes.
  Trial(Network layers, const std::vector<int>& sizes, int test_examples = 5);

  static RandomKey key_of(int client);

  // One round of all the clients, each with the factor that is its size. Returns them in client order.
  std::vector<TrainedClient> train(NativeTrainer& trainer, const LocalSpec& local) const;
  std::unique_ptr<NativeTrainer> trainer(Device& device, EngineOptions options) const;

  std::vector<double> reference_logits(const Examples& examples, int index, const Weights& weights,
                                       const Draws& draws) const;

  // The mean loss of some of a client's examples, as one step's batch.
  double reference_loss(int client, int first, int rows, int step, const Weights& weights) const;

  // Its gradient at one weight, by central differences.
  double reference_gradient(int client, int first, int rows, int step, Weights& weights,
                            double& weight) const;

  Network network;
  Graph graph;
  Dataset dataset;
  Tensors start;
};

Weights to_weights(const Tensors& tensors);

// ||found - expected|| / ||expected||. A NaN anywhere makes this infinite, so it passes no tolerance.
double relative_error(const std::vector<double>& found, const std::vector<double>& expected);

}  // namespace covey::testing
