// Convolutions too large for central differences, which reach the kernels that small ones cannot.
#include <gmock/gmock.h>

#include <set>

#include "engine/cpu/cpu_device.h"
#include "engine/cpu/products.h"
#include "engine/cuda/launches.h"
#include "support/trial.h"

namespace covey::testing {
namespace {

struct LargeCase {
  std::string name;
  Shape input;
  int channels;  // into the convolution
  ConvSettings settings;
  int pool = 1;

  Trial trial() const {
    std::vector<Layer> layers{conv_layer("widen", {channels, 1, 1}), conv_layer("conv", settings)};
    if (pool > 1) layers.insert(layers.end(), {relu_layer(), pool_layer(pool)});
    layers.insert(layers.end(), {flatten_layer(), linear_layer("head", 4)});
    return {{input, layers}, {3, 1}, 3};
  }
};

std::vector<LargeCase> large_cases() {
  return {{"padded, over several tiles", {2, 11, 10}, 32, {32, 3, 3, 1, 1}},
          {"five taps and a pool", {2, 8, 6}, 32, {64, 5, 5, 2, 2}, 2},
          {"unpadded, with pixels left over", {1, 11, 13}, 64, {32, 3, 3}, 2},
          {"strided, with uneven filters", {2, 9, 7}, 32, {68, 3, 2, 1, 0, 2}},
          {"a pool of sixteen", {2, 8, 9}, 32, {16, 2, 3, 1, 1}, 4},
          {"more pixels than a span, in two blocks of channels", {1, 13, 12}, 64, {36, 3, 3, 1, 1}},
          {"five taps at a stride", {1, 9, 11}, 32, {8, 1, 5, 0, 2, 2}},
          {"a first layer of seven taps at a stride", {2, 21, 18}, 3, {68, 7, 7, 3, 3, 2}},
          {"a first layer with a pool, and pixels left over", {2, 23, 21}, 1, {32, 5, 5, 2, 2}, 2},
          {"a first layer of more pixels than a span", {1, 19, 18}, 4, {12, 3, 2}}};
}

void expect_same_updates(const Trial& trial, Device& device, Device& reference, double tolerance) {
  const LocalSpec local{.batch = 3, .shuffle = false, .lr = 1};
  const auto found = trial.train(*trial.trainer(device, {.local = local}), local);
  const auto expected = trial.train(*trial.trainer(reference, {.local = local}), local);
  for (size_t client = 0; client < expected.size(); ++client) {
    for (const auto& [name, update] : expected[client].update) {
      EXPECT_LT(relative_error(found[client].update.at(name), update), tolerance) << name;
    }
  }
}

using LargeProductTest = BackendTest;

TEST_P(LargeProductTest, EvaluationMatchesTheReference) {
  for (const LargeCase& test : large_cases()) {
    const Trial trial = test.trial();
    double expected = 0;
    for (int example = 0; example < trial.dataset.test.count(); ++example) {
      expected +=
          cross_entropy(trial.reference_logits(trial.dataset.test, example, to_weights(trial.start), {}),
                        trial.dataset.test.labels[example]);
    }
    const Score found = score_weights(*device, trial.graph, trial.dataset, trial.start);
    // A fresh network's loss is mostly that of guessing, so it is held closer than a gradient is.
    EXPECT_NEAR(found.loss_sum / expected, 1, tolerance() / 20) << test.name;
  }
}

INSTANTIATE_TEST_SUITE_P(All, LargeProductTest, ::testing::ValuesIn(all_backends()),
                         ::testing::PrintToStringParamName());

class TensorCoreTest : public ::testing::TestWithParam<int> {};

// The CPU rounds the same factors to bf16, so even a pool's choices agree.
TEST_P(TensorCoreTest, GradientsMatchTheCpus) {
  const auto tf32 = open_gpu(Precision::Tf32, kKernelSets.at(GetParam()));
  if (!tf32) GTEST_SKIP() << "no CUDA driver, or no tensor cores; ctest supplies a stand-in";
  const auto bf16 = open_gpu(Precision::Bf16, kKernelSets.at(GetParam()));
  for (const LargeCase& test : large_cases()) {
    SCOPED_TRACE(test.name);
    expect_same_updates(test.trial(), *bf16, *cpu::open_device(Precision::Bf16), 2e-3);
    if (test.pool == 1) expect_same_updates(test.trial(), *tf32, *cpu::open_device(), 5e-3);
  }
}

INSTANTIATE_TEST_SUITE_P(cuda_shapes, TensorCoreTest, ::testing::Range<int>(0, kKernelSets.size()));

TEST(LargeCases, ReachEveryTensorCoreKernel) {
  std::set<std::string> kernels;
  for (const char* switches : kKernelSets) {
    const cuda::Target target = cuda::h100_target(Precision::Tf32, switches_of(switches));
    for (const LargeCase& test : large_cases()) {
      const Plan plan =
          plan_training(test.trial().graph, {.work = {3}, .client_examples = 3, .device = target.traits()});
      Coverage coverage{{}, 2, plan.client_rows};
      coverage.frame.batch = plan.batch;
      for (const cuda::Launch& launch : plan_launches(plan.step.instructions, coverage, target))
        kernels.insert(launch.kernel);
    }
  }
  for (const cuda::ProductKernel& kernel : cuda::product_kernels()) {
    EXPECT_TRUE(!kernel.tensor_cores || kernels.contains(kernel.name)) << kernel.name;
  }
}

TEST(Winograd, TrainsAsThePlainProductDoes) {
  const std::vector<LargeCase> cases{{"five taps and a pool", {2, 14, 14}, 32, {64, 5, 5, 2, 2}, 2},
                                     {"pixels left over by a pool", {1, 13, 17}, 16, {48, 3, 3}, 2},
                                     {"several bands, the last one short", {1, 23, 31}, 16, {16, 3, 3, 1, 1}},
                                     {"lines wider than a band", {1, 5, 250}, 16, {80, 5, 5, 1, 0}}};
  for (const cpu::Simd* simd : cpu::supported_simd()) {
    const auto fast = cpu::open_device(Precision::Fp32, *simd);
    const auto plain = cpu::open_device(Precision::Fp32, *simd, switches_of("-winograd"));
    for (const LargeCase& test : cases) {
      SCOPED_TRACE(test.name);
      const auto plan_on = [&](const Device& device) {
        return plan_training(test.trial().graph,
                             {.work = {3}, .client_examples = 3, .device = device.traits()});
      };
      EXPECT_TRUE(cpu::trains_by_winograd(plan_on(*fast)));
      EXPECT_FALSE(cpu::trains_by_winograd(plan_on(*plain)));
      expect_same_updates(test.trial(), *fast, *plain, 1e-5);
    }
  }
}

TEST(PooledProducts, TakeOnlyWindowsWhoseOffsetsFitAnInt) {
  const Pooling::Side one_window{Divisor(2), Divisor(2), Divisor(1)};
  const Pooling pooling{Pooling::Of::Right, one_window, one_window};
  for (const int64_t image_floats : {int64_t{16}, int64_t{1} << 26, kLargestTensor}) {
    const cpu::Walk pixels{0, 2, 2, {image_floats, image_floats / 2, image_floats / 4}};
    const int windows = cpu::windows_at_once(pooling, pixels);
    ASSERT_GE(windows, image_floats < kLargestTensor ? 31 : 1);
    std::vector<int64_t> offsets(static_cast<size_t>(windows) * pooling.taps());
    pixels.window_offsets(pooling, 400, windows * pooling.taps(), offsets.data());
    EXPECT_LE(std::ranges::max(offsets) - offsets.front(), INT32_MAX) << image_floats;
  }
}

}  // namespace
}  // namespace covey::testing
