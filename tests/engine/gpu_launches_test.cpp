// The launches that a GPU is given, as far as they can be judged without running them.
#include <gmock/gmock.h>

#include <set>

#include "engine/cuda/launch_order.h"
#include "support/backends.h"
#include "support/builtin_graphs.h"
#include "support/errors.h"

namespace covey::testing {
namespace {

struct PlannedStep {
  Plan plan;
  Coverage coverage;

  PlannedStep(const Graph& graph, int batch, int examples, int slots, const cuda::Target& target)
      : plan(plan_training(graph, {.work = {batch}, .client_examples = examples, .device = target.traits()})),
        coverage{{}, slots, plan.client_rows} {
    coverage.frame.batch = plan.batch;
    coverage.frame.wave = {.slots = slots, .rows = slots * plan.client_rows};
  }

  cuda::Launches launches(const cuda::Target& target) const {
    return plan_step(plan.step.instructions, coverage, target);
  }
};

TEST(GpuLaunches, EveryCandidateKeepsWithinACardsLimitsAtFullSize) {
  for (const int slots : {1, 2, 100, 32768}) {
    // A T4's shared memory, and the least of a GPU with tensor cores.
    for (const auto& [precision, kibibytes] : {std::pair(Precision::Fp32, 64), {Precision::Tf32, 99}}) {
      const cuda::Target target = cuda::h100_target(precision);
      const PlannedStep step(writers_model(), 16, 131, slots, target);
      for (const Program& program : {step.plan.step.instructions, step.plan.combine}) {
        for (const Instruction& instruction : program) {
          if (!std::holds_alternative<MatMul>(instruction)) continue;
          for (const auto& launch :
               candidate_launches({std::get<MatMul>(instruction)}, step.coverage, target)) {
            EXPECT_LE(std::max(launch.grid.y, launch.grid.z), 65535U);
            EXPECT_LE(launch.fit.shared_bytes, kibibytes << 10);
            EXPECT_LE(launch.partial_units(), target.partial_units());
          }
        }
      }
    }
  }
}

TEST(GpuLaunches, AreCutOnlyAsFarAsTheCardHoldsBlocks) {
  const auto most_blocks = [](int resident) {
    cuda::Target target = cuda::h100_target(Precision::Tf32);
    target.multiprocessors = 16;
    target.resident_blocks = [=](const std::string& /*kernel*/, int /*threads*/, int /*bytes*/) {
      return resident;
    };
    const PlannedStep step(build_builtin("mlp", {20000}, 10), 16, 1000, 1, target);
    const gpu::Grid grid = step.launches(target).at(1).grid;
    return grid.x * grid.y * grid.z;
  };
  EXPECT_EQ(most_blocks(1), 16);
  EXPECT_GT(most_blocks(4), 16);
}

TEST(GpuLaunches, LeaveAV100RoomForTwoBlocks) {
  cuda::Target target = cuda::h100_target(Precision::Fp32);
  target.copies_asynchronously = false;
  const PlannedStep step(writers_model(), 16, 112, 100, target);
  for (const cuda::Launch& launch : step.launches(target))
    EXPECT_LE(launch.shared_bytes, 48 << 10) << launch.kernel;
}

TEST(GpuLaunches, AWeightsGradientRunsBesideTheLayersBeforeIt) {
  const cuda::Target target = cuda::h100_target(Precision::Tf32);
  const PlannedStep step(build_builtin("resnet18-gn", {3, 24, 24}, 100), 20, 100, 10, target);
  const cuda::Launches launches = step.launches(target);
  const cuda::Dependencies dependencies = dependencies_of(launches, step.plan);
  int gradients = 0;
  int branches = 0;
  for (size_t own = 0; own + 2 < launches.size(); ++own) {
    if (!makes_weight_gradient(launches[own].instructions.front())) continue;
    ++gradients;
    branches += std::ranges::count(dependencies[own + 1], own) == 0 ? 1 : 0;
  }
  EXPECT_GE(gradients, 18);
  EXPECT_EQ(branches, gradients);
}

// A quarter of a warp writes 16 bytes each at once, and a whole one 4 bytes each.
TEST(CopyOrder, CoversAStageOnceWithNoBankConflict) {
  for (const int size : {32, 64, 128}) {
    for (const cuda::CopyOrder order : {cuda::CopyOrder{true, 1}, {true, 4}, {false, 1}, {false, 4}}) {
      const int stride = cuda::staged_stride(size, order.k_contiguous);
      std::set<std::pair<int, int>> covered;
      for (int turn = 0; turn < size / order.index_step(); ++turn) {
        for (int first = 0; first < cuda::kProductThreads; first += cuda::kWarp / order.width) {
          std::set<int> banks;
          for (int thread = first; thread < first + cuda::kWarp / order.width; ++thread) {
            for (int i = 0; i < order.width; ++i) {
              const int k = order.k(thread) + (order.k_contiguous ? i : 0);
              const int index = order.index(thread, turn) + (order.k_contiguous ? 0 : i);
              ASSERT_TRUE(k < cuda::kDepth && index < size);
              covered.emplace(k, index);
              banks.insert((order.k_contiguous ? index * stride + k : k * stride + index) % 32);
            }
          }
          EXPECT_EQ(banks.size(), 32);
        }
      }
      EXPECT_EQ(covered.size(), size * cuda::kDepth);
    }
  }
}

TEST(Switches, ApplyInOrderHoweverTheyAreTyped) {
  const Switches switches = switches_of(" -SLAB_*, +slab_mma_96x64_mn -run-ahead,,-pools,pools");
  EXPECT_FALSE(switches.allows("slab_mma_128x64_kn"));
  EXPECT_TRUE(switches.allows("slab_mma_96x64_mn") && switches.prefers("slab_mma_96x64_mn"));
  EXPECT_FALSE(switches.on(Feature::RunAhead));
  EXPECT_TRUE(switches.on(Feature::Pools));
  EXPECT_EQ(switches_of(switches.text()).text(), switches.text());
  EXPECT_THAT(refusal([] { switches_of("-branchs"); }), ::testing::HasSubstr("'-branchs' names no fusion"));
}

}  // namespace
}  // namespace covey::testing
