// What the passes make of real models. That their results are right is the op suite's concern.
#include "engine/plan.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <numeric>
#include <set>

#include "engine/cpu/cpu_device.h"
#include "engine/cuda/matmul_launch.h"
#include "engine/cuda/self_check.h"
#include "engine/launch_groups.h"
#include "model/builtins.h"
#include "model/layers.h"
#include "support/backends.h"
#include "support/errors.h"

namespace covey::testing {
namespace {

using ::testing::HasSubstr;

Graph build_builtin(const std::string& name, const Shape& input, int classes) {
  Graph graph(input);
  graph.finish(add_builtin(graph, name, classes), Loss::CrossEntropy);
  return graph;
}

Graph writers_model() {
  return build_builtin("fedavg-cnn", {1, 28, 28}, 10);
}

template <class Op>
bool holds(const Instruction& instruction) {
  return std::holds_alternative<Op>(instruction);
}

TEST(Builtins, HaveThePublishedSizes) {
  EXPECT_EQ(writers_model().parameter_count(), 1663370);
  EXPECT_EQ(build_builtin("dropout-cnn", {3, 32, 32}, 10).parameter_count(), 1626442);
  EXPECT_EQ(build_builtin("dropout-cnn", {1, 28, 28}, 62).parameter_count(), 1206590);
  EXPECT_EQ(build_builtin("mlp", {1, 28, 28}, 10).parameter_count(), 199210);
  EXPECT_EQ(build_builtin("logistic", {60}, 10).parameter_count(), 610);
  EXPECT_EQ(build_builtin("resnet18-gn", {3, 24, 24}, 1000).parameter_count(), 11689512);
}

TEST(Builtins, RefuseInputsThatTheyCannotTake) {
  EXPECT_THAT(refusal([] { build_builtin("fedavg-cnn", {784}, 10); }), HasSubstr("conv1 needs images"));
  EXPECT_THAT(refusal([] {
                build_builtin("dropout-cnn", {1, 4, 4}, 10);
              }),
              HasSubstr("conv2 has a 3x3 kernel"));
  EXPECT_THAT(refusal([] { build_builtin("fedavg-cnn", {1, 3, 3}, 10); }), HasSubstr("max-pool"));
  EXPECT_THAT(refusal([] { build_builtin("mlp", {3, 4000, 4000}, 10); }), HasSubstr("fc1.weight"));
}

TEST(Plan, SmallClientsDoNotStoreTheLargeDenseLayer) {
  // 3136 x 512 / (3136 + 512) is just over 440.
  EXPECT_LT(plan_training(writers_model(), {{16}, 440}).weights.stored_floats(), 60000);
  EXPECT_GT(plan_training(writers_model(), {{16}, 441}).weights.stored_floats(), 1663369);
}

TEST(Plan, ReluCostsNoInstructionOfItsOwn) {
  const Program step = plan_training(writers_model(), {{16}, 112}).step.instructions;
  EXPECT_TRUE(std::ranges::none_of(step, holds<Pointwise>));
}

TEST(Plan, OnlyADenseInputGradientNeedsAPoolsGradientSpreadOut) {
  for (const bool sparse : {false, true}) {
    const Program step =
        plan_training(writers_model(), {.work = {16}, .client_examples = 112, .sparse_products = sparse})
            .step.instructions;
    EXPECT_EQ(std::ranges::count_if(step, holds<MaxPool>), 0);
    EXPECT_EQ(std::ranges::count_if(step, holds<MaxPoolGradient>), sparse ? 0 : 1);
  }
}

TEST(Plan, ConvolutionsOfOnePixelAreFactoredAsDenseLayers) {
  const Graph graph = build_builtin("resnet18-gn", {3, 24, 24}, 100);
  EXPECT_LT(plan_training(graph, {{20}, 100}).weights.stored_floats(),
            graph.parameter_count() - 3 * 512 * 512 * 9 + 1000);
}

TEST(Plan, BuffersShareMemory) {
  const Plan plan = plan_training(build_builtin("resnet18-gn", {3, 24, 24}, 100), {{1}, 1});
  EXPECT_LT(plan.scratch_floats,
            std::reduce(plan.step.buffer_widths.begin(), plan.step.buffer_widths.end()) / 2);
}

template <class Last>
std::vector<size_t> sizes_of_launches_ending_in(const Plan& plan) {
  std::vector<size_t> sizes;
  for (const LaunchGroup group : launch_groups(plan.step.instructions, plan.batch)) {
    if (holds<Last>(group.back())) sizes.push_back(group.size());
  }
  return sizes;
}

TEST(Plan, AGroupNormIsOneLaunchEachWayUnlessItsImagesAreLarge) {
  for (const int side : {24, 48}) {
    const Plan plan = plan_training(build_builtin("resnet18-gn", {3, side, side}, 100), {{20}, 100});
    // At 48, the first norm has 24 x 24 x 64 values.
    EXPECT_EQ(std::ranges::count(sizes_of_launches_ending_in<Normalize>(plan), 1), side == 48 ? 1 : 0);
    EXPECT_EQ(std::ranges::count(sizes_of_launches_ending_in<NormalizeGradient>(plan), 3),
              side == 48 ? 19 : 20);
  }
}

TEST(Plan, ShortSumsWaitForTheEndOfTheStepAndShareLaunches) {
  const Plan plan = plan_training(build_builtin("resnet18-gn", {3, 24, 24}, 100), {{20}, 100});
  // Two for each of 20 norms, and the last layer's bias.
  const std::vector<size_t> sizes = sizes_of_launches_ending_in<MatMul>(plan);
  EXPECT_THAT(std::vector(sizes.end() - 4, sizes.end()), ::testing::ElementsAre(1, 16, 16, 9));
}

TEST(Plan, TheBuffersOfOneLaunchDoNotOverlap) {
  const Plan plan = plan_training(build_builtin("resnet18-gn", {3, 24, 24}, 100), {{20}, 100});
  for (const LaunchGroup group : launch_groups(plan.step.instructions, plan.batch)) {
    std::set<std::pair<int64_t, int>> starts;
    for (Instruction instruction : group) {
      for_each_ref(instruction, [&](const Ref& ref) {
        if (ref.space == Space::Scratch) starts.emplace(plan.buffer_offsets[ref.id], ref.id);
      });
    }
    int64_t end = 0;
    for (const auto& [start, id] : starts) {
      EXPECT_GE(start, end);
      end = start + int64_t{plan.step.buffer_widths[id]} * plan.batch;
    }
  }
}

TEST(Plan, ABatchTooLargeToIndexIsRefused) {
  EXPECT_THAT(refusal([] { plan_training(writers_model(), {{60000}, 60000}); }), HasSubstr("at most 42799"));
}

TEST(Plan, LargeImagesAreEvaluatedInSmallerBatches) {
  const Graph graph = build_builtin("fedavg-cnn", {3, 256, 256}, 10);
  EXPECT_EQ(plan_evaluation(graph, 128, 64 << 20, 1, {}).batch, 16);
  EXPECT_EQ(plan_evaluation(graph, 128, 1, 1, {}).batch, 1);
}

TEST(Plan, GradientsAreStoredOnlyWhereTheOptimiserNeedsThem) {
  const Graph graph = build_builtin("resnet18-gn", {3, 24, 24}, 10);
  EXPECT_FALSE(
      plan_training(graph, {.work = {20}, .client_examples = 100, .momentum = true}).stores_gradients);
  EXPECT_FALSE(plan_training(graph, {.work = {20}, .client_examples = 100, .decays = true}).stores_gradients);
  EXPECT_TRUE(plan_training(graph, {.work = {20}, .client_examples = 100, .adam = true}).stores_gradients);
  EXPECT_TRUE(plan_training(graph, {.work = {20}, .client_examples = 100, .clips = true}).stores_gradients);
}

TEST(Plan, AResidualNetworkKeepsItsImagesChannelsLast) {
  const Graph graph = build_builtin("resnet18-gn", {3, 40, 40}, 10);
  EXPECT_EQ(std::ranges::count(graph.ops(), "arrange", &Op::kind), 0);
}

TEST(Divisor, IsExactUpToTheLargestIndex) {
  for (const int divisor : {1, 2, 3, 7, 28, 196, 641, 65537, 1 << 30, INT32_MAX}) {
    for (const int dividend : {0, 1, divisor - 1, divisor, 123456789, INT32_MAX - 1, INT32_MAX}) {
      int quotient = dividend;
      EXPECT_EQ(Divisor(divisor).take_remainder(quotient), dividend % divisor);
      EXPECT_EQ(quotient, dividend / divisor);
    }
  }
}

TEST(GpuLaunches, KeepWithinACardsLimitsAtFullSize) {
  const Plan plan = plan_training(writers_model(), {{16}, 131});
  for (const int slots : {1, 2, 100, 32768}) {
    cuda::Coverage coverage{{}, slots, plan.client_rows};
    coverage.frame.batch = plan.batch;
    coverage.frame.wave = {.slots = slots, .rows = slots * plan.client_rows};
    for (const Program& program : {plan.step.instructions, plan.combine}) {
      for (const Instruction& instruction : program) {
        if (!std::holds_alternative<MatMul>(instruction)) continue;
        // A T4's shared memory, and the least of a GPU with tensor cores.
        for (const auto& [precision, kibibytes] : {std::pair(Precision::Fp32, 64), {Precision::Tf32, 99}}) {
          const cuda::MatMulLaunch launch =
              plan_launch(std::get<MatMul>(instruction), coverage, {precision, 132});
          EXPECT_LE(std::max(launch.grid.y, launch.grid.z), 65535U);
          EXPECT_LE(launch.shared_bytes, kibibytes << 10);
        }
      }
    }
  }
}

TEST(SelfCheck, PassesOnSoundKernelsAndRestoresTheTuning) {
  for (const Precision precision : {Precision::Fp32, Precision::Tf32, Precision::Bf16}) {
    const auto gpu = open_gpu(precision);
    if (!gpu) GTEST_SKIP() << "no CUDA driver, or no tensor cores; ctest supplies a stand-in";
    Precision last_reference = Precision::Tf32;
    EXPECT_NO_THROW(cuda::check_kernels(
        *gpu, [&](Precision wanted) { return cpu::open_device(last_reference = wanted); }));
    EXPECT_EQ(last_reference, precision == Precision::Bf16 ? Precision::Bf16 : Precision::Fp32);
    EXPECT_EQ(gpu->tuning().precision, precision);
    EXPECT_FALSE(gpu->tuning().tile_shape);
  }
}

}  // namespace
}  // namespace covey::testing
