// What the passes make of real models. That their results are right is the op suite's concern.
#include "engine/plan.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <numeric>
#include <set>

#include "engine/launch_groups.h"
#include "model/builtin/layers.h"
#include "support/builtin_graphs.h"
#include "support/errors.h"

namespace covey::testing {
namespace {

using ::testing::HasSubstr;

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

TEST(Plan, OnlyFp32KernelsNeedAPoolsGradientSpreadOut) {
  for (const auto& [device, spread] :
       {std::pair(DeviceTraits{}, 1), {{.sparse_products = true}, 0}, {{.tensor_cores = true}, 0}}) {
    const Program step =
        plan_training(writers_model(), {.work = {16}, .client_examples = 112, .device = device})
            .step.instructions;
    EXPECT_EQ(std::ranges::count_if(step, holds<MaxPool>), 0);
    EXPECT_EQ(std::ranges::count_if(step, holds<MaxPoolGradient>), spread);
  }
}

TEST(Plan, DropoutCostsNoInstructionOfItsOwnAndIsDrawnOnce) {
  const Program step =
      plan_training(build_builtin("dropout-cnn", {3, 32, 32}, 10), {{10}, 50}).step.instructions;
  EXPECT_TRUE(std::ranges::none_of(step, holds<Pointwise>));
  std::vector<bool> in_gate;
  for (const Instruction& instruction : step) {
    const auto* product = std::get_if<MatMul>(&instruction);
    if (product != nullptr && product->epilogue.dropout.rate > 0)
      in_gate.push_back(product->epilogue.dropout.is_in_gate);
  }
  EXPECT_THAT(in_gate, ::testing::ElementsAre(false, false, true, true));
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

std::vector<size_t> sizes_of_groups(const Plan& plan, LaunchGroup::Kind kind) {
  std::vector<size_t> sizes;
  for (const LaunchGroup& group : launch_groups(plan.step.instructions, plan.batch, plan.switches)) {
    if (group.kind == kind) sizes.push_back(group.instructions.size());
  }
  return sizes;
}

TEST(Plan, AGroupNormIsOneLaunchEachWayUnlessItsImagesAreLarge) {
  for (const int side : {24, 48}) {
    const Plan plan = plan_training(build_builtin("resnet18-gn", {3, side, side}, 100), {{20}, 100});
    // At 48, the first norm has 24 x 24 x 64 values.
    EXPECT_EQ(sizes_of_groups(plan, LaunchGroup::Kind::ImageStages).size(), side == 48 ? 38 : 40);
  }
}

TEST(Plan, ShortSumsWaitForTheEndOfTheStepAndShareLaunches) {
  const Plan plan = plan_training(build_builtin("resnet18-gn", {3, 24, 24}, 100), {{20}, 100});
  // Two for each of 20 norms, and the last layer's bias.
  EXPECT_THAT(sizes_of_groups(plan, LaunchGroup::Kind::ShortSums), ::testing::ElementsAre(15, 15, 11));
}

TEST(Plan, TheBuffersOfOneLaunchDoNotOverlap) {
  const Plan plan = plan_training(build_builtin("resnet18-gn", {3, 24, 24}, 100), {{20}, 100});
  for (const LaunchGroup& group : launch_groups(plan.step.instructions, plan.batch, plan.switches)) {
    std::set<std::pair<int64_t, int>> starts;
    for (Instruction instruction : group.instructions) {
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

}  // namespace
}  // namespace covey::testing
