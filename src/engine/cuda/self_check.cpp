#include "engine/cuda/self_check.h"

#include <array>
#include <cmath>

#include "base/error.h"
#include "data/synthetic.h"
#include "engine/native_trainer.h"
#include "model/initializer.h"
#include "model/layers.h"

namespace covey::cuda {
namespace {

constexpr int kClasses = 3;
constexpr RandomKey kKey{1, 2};

// As shares of each tensor's update. A wrong kernel is off by far more, and rounding by far less.
constexpr double kFp32Tolerance = 1e-3;
// In bf16 the reference rounds alike, until sums taken in another order tip a factor the other way.
constexpr double kTensorCoreTolerance = 2e-2;

// Sizes are chosen to take both the 4-byte and the 16-byte paths, and to cut some sums into parts.
// Without `kinks` the network is smooth, so that TF32's rounding cannot flip a ReLU and raise a false alarm.
Graph tiny_network(const Shape& input, bool kinks) {
  Graph graph(input);
  ValueId x = conv2d(graph, Graph::kInput, "conv1", {8, 3, 3, 1, 1});
  if (kinks) {
    x = max_pool2d(graph, relu(graph, x), 2);
  } else {
    // Enough channels for the slab kernels.
    x = conv2d(graph, conv2d(graph, x, "widen", {32, 1, 1, 0, 0, 2}), "wide", {32, 2, 2});
  }
  x = conv2d(graph, x, "conv2", {4, 3, 3, 1, 1});
  x = linear(graph, flatten(graph, dropout(graph, x, 0.25F)), "fc1", 12);
  linear(graph, kinks ? relu(graph, x) : x, "fc2", kClasses);
  return graph;
}

// A slab of two blocks of channels with a pool, a product with the pool's gradient, and a dropout that gates.
// These have kinks, so this takes one step from a `coarse` problem.
Graph pooled_network(const Shape& input) {
  Graph graph(input);
  const ValueId x = max_pool2d(graph, relu(graph, conv2d(graph, Graph::kInput, "conv", {8, 2, 2})), 2);
  // With no bias here, the convolution's is summed alone, by the kernel that long sums take.
  const int inputs = graph.value(x).width();
  const ParameterId weight = graph.add_parameter({.name = "fc.weight",
                                                  .shape = {kClasses, inputs},
                                                  .start = Parameter::Start::Weight,
                                                  .fan_in = inputs});
  linear(graph, flatten(graph, dropout(graph, x, 0.25F)), LayerWeights{weight});
  return graph;
}

// Every grid kernel that the networks above do not reach.
Graph varied_network(const Shape& input) {
  using Start = Parameter::Start;
  Graph graph(input);
  const auto parameter = [&](const std::string& name, const Shape& shape, Start start, Parameter::Role role) {
    return graph.add_parameter({.name = name, .shape = shape, .role = role, .start = start, .fan_in = 1});
  };
  const ValueId image = standardize(graph, crop(graph, {6, 6, true, 1, true}));
  ValueId x = conv2d(graph, conv2d(graph, image, "conv1", {4, 1, 1}), "conv2", {4, 3, 3, 1, 1, 2, 1, true});
  x = batch_norm(graph, reshape(graph, x, {1, 4, 3, 3}),
                 {.epsilon = 1e-5F,
                  .running_mean = parameter("mean", {4}, Start::Zeros, Parameter::Role::Frozen),
                  .running_variance = parameter("variance", {4}, Start::Ones, Parameter::Role::Frozen),
                  .momentum = 0.1F});
  x = group_norm(graph, reshape(graph, x, {4, 3, 3}), "norm", 2);
  x = conv2d(graph, apply(graph, x, {Curve::Kind::Silu}), "conv3", {4, 3, 3, 1, 1, 1, 4});
  x = average_pool(graph, multiply(graph, x, softmax(graph, sum(graph, x, {1, 2}, true), 0, false)), {2}, {2},
                   {});
  const ValueId indices =
      apply(graph, slice(graph, flatten(graph, Graph::kInput), 0, 0, 2), {Curve::Kind::Affine, 0, 1});
  const ValueId entries =
      embedding(graph, indices, parameter("table", {2, 4}, Start::Weight, Parameter::Role::Trained), -1);
  x = concatenate(graph, {flatten(graph, x), flatten(graph, entries)}, 0);
  graph.finish(linear(graph, x, "fc", 1), Loss::SquaredError);
  return graph;
}

// The examples, and the weights that training starts from.
struct Problem {
  Graph graph;
  Dataset dataset;
  Tensors start;
};

Problem tiny_problem(Graph graph) {
  constexpr std::array<int32_t, 5> kOwners{0, 1, 0, 0, 0};
  Dataset dataset;
  dataset.shape = graph.value(Graph::kInput).shape;
  dataset.classes = kClasses;
  dataset.train = synthesize(dataset.shape, kClasses, kOwners.size(), kKey, derive(kKey, "train"));
  dataset.test = synthesize(dataset.shape, kClasses, 2, kKey, derive(kKey, "test"));
  dataset.target_width = 1;
  for (Examples* examples : {&dataset.train, &dataset.test}) {
    examples->targets.assign(examples->labels.begin(), examples->labels.end());
  }
  dataset.clients = Clients(kOwners, 2);
  dataset.mean = {0.1F, 0.2F, 0.3F};
  dataset.deviation = {0.3F, 0.2F, 0.4F};
  Tensors start = initial_weights(graph, Initializer::PyTorch, kKey);
  return {std::move(graph), std::move(dataset), std::move(start)};
}

// With so few bits, a first layer's sums are exact in every precision and order. So no rounding can flip its
// ReLUs or its pool's choices.
Problem coarse(Problem problem) {
  Dataset& dataset = problem.dataset;
  for (Examples* examples : {&dataset.train, &dataset.test}) {
    std::vector<float> values;
    for (const std::byte value : examples->values) values.push_back(std::to_integer<int>(value >> 4) / 8.0F);
    const auto bytes = std::as_bytes(std::span(values));
    examples->values.assign(bytes.begin(), bytes.end());
    examples->is_uint8 = false;
    examples->example_bytes *= sizeof(float);
  }
  dataset.mean.assign(dataset.shape[0], 1);
  dataset.deviation.assign(dataset.shape[0], 1);
  for (const TensorInfo& tensor : problem.start.entries()) {
    for (float& weight : problem.start.floats(tensor)) weight = std::round(weight * 512) / 512;
  }
  return problem;
}

struct Outcome {
  Tensors start;
  Tensors weights;
  double test_loss = 0;
};

Outcome one_round(Device& device, const Problem& problem, const LocalSpec& local) {
  const int parallel = device.reads_host_memory() ? 1 : 2;
  NativeTrainer trainer(device, problem.graph, problem.dataset,
                        {.local = local, .cohort = 2, .parallel = parallel});
  Outcome outcome;
  outcome.start = problem.start;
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
  const Precision precision = gpu.tuning().precision;
  const double tolerance = precision == Precision::Fp32 ? kFp32Tolerance : kTensorCoreTolerance;
  const auto require_close = [&](const std::string& what, double difference) {
    if (difference <= tolerance) return;
    throw failure(
        fmt::format("Covey's {} kernels give wrong results on {}: in a small check, {} differs from the "
                    "CPU's by {:.2g} of its size",
                    name_of(precision), gpu.usage().name, what, difference),
        fmt::format(
            "use {}--device cpu, and please report this with the output of `covey --version` and nvidia-smi",
            precision != Precision::Fp32 ? "--set precision=fp32 or " : ""));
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

void check_kernels(CudaDevice& gpu, const OpenReference& open_reference) {
  const Tuning tuning = gpu.tuning();
  const Shape images{3, 7, 7};
  const LocalSpec sgd{.batch = 3, .lr = 0.1, .momentum = 0.5, .weight_decay = 0.01, .prox = 0.1};
  // With a small eps, Adam would magnify the rounding of gradients near zero.
  const LocalSpec adam{.batch = 3, .lr = 0.1, .optimizer = "adam", .eps = 0.1, .clip = 0.5};
  const LocalSpec one_step{.batch = 4, .lr = 0.1};

  std::unique_ptr<Device> reference = open_reference(Precision::Fp32);
  gpu.set_tuning({Precision::Fp32, tuning.multiprocessors});
  for (const auto& [problem, local] : {std::pair(tiny_problem(tiny_network(images, true)), sgd),
                                       {tiny_problem(varied_network(images)), adam}}) {
    compare(gpu, one_round(gpu, problem, local), one_round(*reference, problem, local));
  }

  if (tuning.precision == Precision::Bf16) reference = open_reference(Precision::Bf16);
  const auto check_every_shape = [&](const Problem& problem, const LocalSpec& local, int multiprocessors) {
    const Outcome expected = one_round(*reference, problem, local);
    for (int shape = 0; shape < kGeneralShapeCount; ++shape) {
      gpu.set_tuning({tuning.precision, multiprocessors, shape});
      compare(gpu, one_round(gpu, problem, local), expected);
    }
  };
  check_every_shape(tiny_problem(tiny_network(images, false)), sgd, tuning.multiprocessors);
  const Problem pooled = coarse(tiny_problem(pooled_network({64, 5, 5})));
  check_every_shape(pooled, one_step, tuning.multiprocessors);
  // A whole card cuts so small a sum into parts. A large job's are not cut, and pool in the product's own
  // kernel.
  check_every_shape(pooled, one_step, 1);
  gpu.set_tuning(tuning);
}

}  // namespace covey::cuda
