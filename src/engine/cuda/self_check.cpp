#include "engine/cuda/self_check.h"

#include <array>
#include <cmath>

#include "base/error.h"
#include "data/synthetic.h"
#include "engine/native_trainer.h"
#include "model/initializer.h"
#include "model/ops.h"

namespace covey::cuda {
namespace {

constexpr int kClasses = 3;
constexpr RandomKey kKey{1, 2};

// As shares of each tensor's update. A wrong kernel is off by far more, and rounding by far less.
constexpr double kFp32Tolerance = 1e-3;
constexpr double kTf32Tolerance = 2e-2;

// Sizes are chosen to take both the 4-byte and the 16-byte paths, and to cut some sums into parts.
// Without `kinks` the network is smooth, so that TF32's rounding cannot flip a ReLU and raise a false alarm.
Graph tiny_network(const Shape& input, bool kinks) {
  Graph graph(input);
  ValueId x = conv2d(graph, Graph::kInput, "conv1", {8, 3, 3, 1, 1});
  if (kinks) x = max_pool2d(graph, relu(graph, x), 2);
  x = conv2d(graph, x, "conv2", {4, 3, 3, 1, 1});
  x = linear(graph, flatten(graph, dropout(graph, x, 0.25F)), "fc1", 12);
  linear(graph, kinks ? relu(graph, x) : x, "fc2", kClasses);
  return graph;
}

Dataset tiny_dataset() {
  constexpr std::array<int32_t, 5> kOwners{0, 1, 0, 0, 0};
  Dataset dataset;
  dataset.shape = {3, 7, 7};
  dataset.classes = kClasses;
  dataset.train = synthesize(dataset.shape, kClasses, kOwners.size(), kKey, derive(kKey, "train"));
  dataset.test = synthesize(dataset.shape, kClasses, 2, kKey, derive(kKey, "test"));
  dataset.clients = Clients(kOwners, 2);
  dataset.mean = {0.1F, 0.2F, 0.3F};
  dataset.deviation = {0.3F, 0.2F, 0.4F};
  return dataset;
}

struct Outcome {
  Tensors start;
  Tensors weights;
  double test_loss = 0;
};

Outcome one_round(Device& device, const Dataset& dataset, bool kinks) {
  const Graph graph = tiny_network(dataset.shape, kinks);
  const LocalSpec local{.batch = 3, .lr = 0.1, .momentum = 0.5, .weight_decay = 0.01, .prox = 0.1};
  const int parallel = device.reads_host_memory() ? 1 : 2;
  NativeTrainer trainer(device, graph, dataset, {.local = local, .cohort = 2, .parallel = parallel});
  Outcome outcome;
  outcome.start = initial_weights(graph, Initializer::PyTorch, kKey);
  trainer.model().restore({outcome.start, {}});
  trainer.train({{{0, derive(kKey, 0)}, {1, derive(kKey, 1)}}, local}, [](Updates& updates) {
    std::vector<float> factors;
    for (const ClientReport& report : updates.reports()) factors.push_back(report.fault.empty() ? 1 : 0);
    updates.add_to_sum(factors);
  });
  trainer.model().step({}, 2);
  outcome.weights = trainer.model().save().weights;
  outcome.test_loss = trainer.evaluate().value().loss();
  return outcome;
}

void compare(CudaDevice& gpu, const Outcome& found, const Outcome& expected) {
  const bool tensor_cores = gpu.tuning().tensor_cores;
  const auto require_close = [&](const std::string& what, double difference) {
    if (difference <= (tensor_cores ? kTf32Tolerance : kFp32Tolerance)) return;
    throw failure(
        fmt::format("Covey's {} kernels give wrong results on {}: in a small check, {} differs from the "
                    "CPU's by {:.2g} of its size",
                    tensor_cores ? "tf32" : "fp32", gpu.usage().name, what, difference),
        fmt::format(
            "use {}--device cpu, and please report this with the output of `covey --version` and nvidia-smi",
            tensor_cores ? "--set precision=fp32 or " : ""));
  };
  for (const TensorInfo& tensor : expected.weights.entries()) {
    double error = 0;
    double size = 0;
    const std::span<const float> wanted = expected.weights.floats(tensor);
    for (size_t i = 0; i < wanted.size(); ++i) {
      error += std::pow(found.weights.floats(tensor)[i] - wanted[i], 2);
      size += std::pow(wanted[i] - expected.start.floats(tensor)[i], 2);
    }
    require_close("the update of " + tensor.name, std::sqrt(error / size));
  }
  require_close("the test loss", std::abs(found.test_loss / expected.test_loss - 1));
}

}  // namespace

void check_kernels(CudaDevice& gpu, Device& reference) {
  const Dataset dataset = tiny_dataset();
  const Tuning tuning = gpu.tuning();
  gpu.set_tuning({false, tuning.multiprocessors});
  compare(gpu, one_round(gpu, dataset, true), one_round(reference, dataset, true));

  const Outcome expected = one_round(reference, dataset, false);
  for (int shape = 0; shape < kTileShapeCount; ++shape) {
    gpu.set_tuning({tuning.tensor_cores, tuning.multiprocessors, shape});
    compare(gpu, one_round(gpu, dataset, false), expected);
  }
  gpu.set_tuning(tuning);
}

}  // namespace covey::cuda
