#include "engine/cuda/self_check.h"

#include <cmath>

#include "base/random.h"
#include "engine/cpu/cpu_device.h"
#include "engine/cuda/launch_check.h"
#include "engine/cuda/tiny_problems.h"
#include "engine/native_trainer.h"

namespace covey::cuda {
namespace {

// Of whole rounds in fp32, as a share of each tensor's update. A fault is off by far more, and rounding by
// far less.
constexpr double kRoundTolerance = 1e-3;

struct Outcome {
  Tensors weights;
  double test_loss = 0;
};

struct Training {
  LocalSpec local;
  GradientTerms gradient = {};
  ClientRule rule = {};
  std::optional<PrivateSteps> private_steps = {};
};

// With forecasts, as a run gives them.
Outcome train(Device& device, const TinyProblem& problem, const Training& training, int rounds,
              bool evaluates) {
  NativeTrainer trainer(device, problem.graph, problem.dataset,
                        {.local = training.local,
                         .cohort = 2,
                         .evaluates = evaluates,
                         .parallel = device.reads_host_memory() ? 1 : 2,
                         .rule = training.rule,
                         .private_steps = training.private_steps});
  trainer.model().restore({problem.start, {}});
  const auto request_of = [&](int round) {
    return RoundRequest{{{0, derive({1, 2}, 2 * round)}, {1, derive({1, 2}, 2 * round + 1)}},
                        training.local,
                        round,
                        training.gradient};
  };
  for (int round = 1; round <= rounds; ++round) {
    const RoundRequest request = request_of(round);
    const Forecast forecast{false, {}, round < rounds ? std::optional(request_of(round + 1)) : std::nullopt};
    double weight = 0;
    const auto take = [&](Updates& updates) {
      std::vector<UpdateFactor> factors;
      for (const ClientReport& report : updates.reports())
        weight += factors.emplace_back(UpdateFactor{report.fault.empty() ? 1.0F : 0.0F}).parameters;
      updates.add_to_sum(factors);
    };
    trainer.train_together(std::array{Assignment{&trainer, &request, take, &forecast}});
    if (weight > 0) trainer.model().step({}, weight);
  }
  return {trainer.model().save().weights, trainer.evaluate().test.value_or(Score()).loss_sum};
}

// What single launches cannot show: the graph, its branches, the transfers and the server's step.
void check_whole_rounds(CudaDevice& gpu, const TinyProblem& problem, const Training& training) {
  const Outcome found = train(gpu, problem, training, 2, true);
  const Outcome expected = train(*cpu::open_device(), problem, training, 2, true);
  const auto require_close = [&](const std::string& what, double difference) {
    if (difference <= kRoundTolerance) return;
    throw wrong_results(gpu,
                        fmt::format("each launch of a client is right by itself, but after two small rounds "
                                    "{} differs from the CPU's by {:.2g} of "
                                    "its size, so the fault is in their order or in step_server",
                                    what, difference),
                        {name_of(Feature::Branches), name_of(Feature::Graphs), name_of(Feature::RunAhead)});
  };
  for (const TensorInfo& tensor : expected.weights.entries()) {
    double error = 0;
    double size = 0;
    const std::span<const float> wanted = expected.weights.floats(tensor);
    for (size_t i = 0; i < wanted.size(); ++i) {
      error += std::pow(found.weights.floats(tensor)[i] - wanted[i], 2);
      size += std::pow(wanted[i] - problem.start.floats(tensor)[i], 2);
    }
    require_close("the update of " + tensor.name, std::sqrt(error / size));
  }
  require_close("the test loss", std::abs(found.test_loss / expected.test_loss - 1));
}

void check_all(CudaDevice& gpu, const Target& usual) {
  const Training sgd{{.batch = 3, .lr = 0.1, .momentum = 0.5, .weight_decay = 0.01}, {.pull = 0.1}};
  const Training one_step{{.batch = 4, .lr = 0.1}};
  // With a small eps, Adam would magnify the rounding of gradients near zero.
  const LocalSpec adam{.batch = 4, .lr = 0.1, .optimizer = "adam", .eps = 0.1, .clip = 0.5};
  const TinyProblem narrow = narrow_problem();
  const TinyProblem wide = wide_problem();

  LaunchCheck check(gpu);
  gpu.inspect_with([&](const StageRun& run) { check.inspect(run); });
  // So small a problem reaches a large job's kernels only by preferring them.
  const auto check_launches = [&](const TinyProblem& problem, const Training& training,
                                  const char* switches) {
    gpu.target().switches = Switches().apply(switches, switchable_kernels()).restrict_to(usual.switches);
    train(gpu, problem, training, 1, false);
  };
  check_launches(narrow, sgd, "matmul_*_32x64_*,parts");
  check_launches(narrow, one_step, "matmul_*_128x64_*,-parts");
  check_launches(narrow, one_step, "matmul_*_128x32_*,parts,matmul_add_parts,-activations,-pools,-dropout");
  check_launches(narrow, one_step, "-dropout");
  check_launches(wide, one_step, "matmul_*_32x64_*,column_sums,parts,-short_sums");
  if (usual.precision != Precision::Fp32) {
    check_launches(wide, one_step,
                   "slab_*_128x64_*,first_*_128x64_*,*_288x64_mn,*_160x64_mn,-parts,-short_sums");
    check_launches(wide, one_step,
                   "slab_*_256x32_*,first_*_128x32_*,*_96x64_mn,*_32x32_mn,parts,-short_sums");
  }
  check_launches(residual_problem(), one_step, "");
  check_launches(sequence_problem(), one_step, "");
  const TinyProblem varied = varied_problem();
  const Combination drift{{VectorTerm::Of::Update}, {VectorTerm::Of::Start, 0, fixed_at(0.5)}};
  check_launches(varied, {adam, {}, {.state = {{"drift", drift}}, .offset = {{VectorTerm::Of::Start}}}}, "");
  check_launches(dense_problem(), {{.batch = 4, .lr = 0.1}, {}, {}, PrivateSteps{0.5, 0.1}}, "");

  // In fp32, where rounding cannot tip a ReLU. The first call leaves its switches for the second.
  gpu.target().precision = Precision::Fp32;
  check_launches(narrow, sgd, "");
  gpu.inspect_with(nullptr);
  check_whole_rounds(gpu, narrow, sgd);
}

}  // namespace

void check_kernels(CudaDevice& gpu) {
  const Target usual = gpu.target();
  gpu.target().tuning.clear();
  const auto restore = [&] {
    gpu.inspect_with(nullptr);
    gpu.target() = usual;
  };
  try {
    check_all(gpu, usual);
  } catch (...) {
    restore();
    throw;
  }
  restore();
}

}  // namespace covey::cuda
