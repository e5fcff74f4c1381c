#include "cli/explain.h"

#include <algorithm>
#include <deque>

#include "base/text.h"
#include "base/units.h"
#include "cli/run_inputs.h"
#include "engine/cuda/counting_device.h"
#include "engine/native_trainer.h"
#include "federation/round.h"

namespace covey {
namespace {

// An H100. Another card changes the waves and how long sums are cut, and not the arithmetic.
constexpr int kMultiprocessors = 132;
constexpr int64_t kCardBytes = kMiB * 78 * 1024;

void print_work(const std::string& title, const std::vector<cuda::CountedWork>& work) {
  fmt::print("\n{}\n{:<8} {:<19} {:<36} {:>8} {:>11} {:>11}\n", title, "stage", "kernel", "sizes", "launches",
             "GFLOP", "MB");
  const auto print_line = [](const cuda::CountedWork& line) {
    fmt::print("{:<8} {:<19} {:<36} {:>8} {:>11.4f} {:>11.3f}\n", line.stage, line.kernel, line.sizes,
               line.launches, line.operations / 1e9, line.bytes / 1e6);
  };
  cuda::CountedWork total{"total", "", ""};
  for (const cuda::CountedWork& line : work) {
    print_line(line);
    total.launches += line.launches;
    total.operations += line.operations;
    total.bytes += line.bytes;
  }
  print_line(total);
}

// Returns the examples of the runs' first round.
int64_t count_first_round(const std::vector<Job*>& jobs, const std::shared_ptr<Engine>& engine) {
  std::deque<NativeTrainer> trainers;
  std::deque<Server> servers;
  std::deque<Round> rounds;
  std::vector<Assignment> assignments;
  for (const Job* job : jobs) {
    Trainer& trainer = trainers.emplace_back(engine, static_cast<int>(trainers.size()));
    ServerSetup setup;
    if (job->privacy) setup.privacy = set_up_privacy(*job, trainer);
    assignments.push_back(
        rounds.emplace_back(*job, trainer, servers.emplace_back(*job, trainer, setup, 1), 1).assignment());
  }
  trainers.front().train_together(assignments);
  int64_t examples = 0;
  for (Round& round : rounds) examples += round.finish().examples;
  return examples;
}

void explain_group(const std::vector<Job*>& jobs, std::optional<int> parallel) {
  RunInputs inputs;
  std::vector<EngineOptions> options(jobs.size());
  std::ranges::transform(jobs, options.begin(), [&](Job* job) { return inputs.prepare(*job).options; });
  options.front().parallel = parallel;
  const Job& job = *jobs.front();
  const Precision precision = precision_named(job.precision, Precision::Tf32);
  cuda::CountingDevice device(kCardBytes, {precision, kMultiprocessors});
  const auto engine = std::make_shared<Engine>(device, inputs.graph(), inputs.dataset(), std::move(options));
  const int64_t examples = count_first_round(jobs, engine);

  fmt::print("{}: {} ({}), {}{}\n", printable(job.name), printable(job.model.name),
             format_count(inputs.graph().parameter_count(), "weight"), name_of(precision),
             jobs.size() > 1 ? fmt::format(", {} runs together", jobs.size()) : "");
  fmt::print("Counted, not measured, for a GPU of {} multiprocessors and {}.\n", kMultiprocessors,
             format_bytes(kCardBytes));
  fmt::print("It would take {}, for waves of up to {}.\n",
             format_bytes(static_cast<double>(device.usage().peak_memory_bytes)),
             format_count(engine->wave_size(), "client"));
  print_work("Round 1, with " + format_count(examples, "example"), device.take_work());
  if (engine->evaluates(0)) {
    engine->evaluate_share(0);
    print_work("An evaluation of " + format_count(inputs.dataset().test.count(), "example"),
               device.take_work());
  }
}

}  // namespace

void explain(std::vector<Variant> variants, std::optional<int> parallel) {
  for (const std::vector<size_t>& group : group_variants(variants)) {
    if (group.front() > 0) fmt::print("\n");
    for (const size_t index : group) {
      if (!variants[index].label.empty()) fmt::print("{}\n", variants[index].label);
    }
    std::vector<Job*> jobs(group.size());
    std::ranges::transform(group, jobs.begin(), [&](size_t index) { return &variants[index].job; });
    explain_group(jobs, parallel);
  }
}

}  // namespace covey
