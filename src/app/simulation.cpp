#include "app/simulation.h"

#include <algorithm>
#include <deque>

#include "app/simulate_group.h"
#include "app/torch_executor.h"
#include "base/log.h"
#include "base/signals.h"
#include "record/report/report.h"

namespace covey {
namespace {

// 0 if there was no signal, which may have reached another rank alone.
int stop_status(const std::deque<Run>& runs) {
  for (const Run& run : runs) {
    if (const std::optional<Error> error = run.result().error; error && error->is_stop())
      return error->exit_status();
  }
  return stop_signal() != 0 ? kExitBySignal + stop_signal() : 0;
}

Path sweep_folder_of(const FolderOptions& options, const std::string& job_name) {
  Path folder = options.out      ? *options.out
                : options.resume ? newest_run(job_name, true)
                                 : unused_run_path(job_name);
  if (std::error_code unreachable; std::filesystem::exists(RunFiles(folder).checkpoints(), unreachable)) {
    throw bad_input(fmt::format("{} holds one run, not a sweep", folder.string()), "choose another --out");
  }
  return folder;
}

void require_own_runs(const Path& folder, const std::deque<Run>& runs) {
  const auto has_begun = [](const Run& run) { return std::filesystem::exists(run.folder().checkpoints()); };
  if (std::filesystem::exists(folder) && !std::filesystem::is_empty(folder) &&
      std::ranges::none_of(runs, has_begun)) {
    throw bad_input(fmt::format("--resume: {} holds none of this sweep's runs", folder.string()),
                    "repeat the --sweep flags that made it, or choose another --out");
  }
}

}  // namespace

Simulation::Simulation(const JobOptions& job_options, const RunOptions& options, cluster::Group* ranks)
    : job_options_(job_options), options_(options) {
  // First, so that the other ranks are dismissed if a job is refused.
  if (ranks != nullptr) launched_.emplace(*ranks);
  variants_ = load_variants(job_options, options.sweeps);
  if (const Job& job = variants_.front().job; launched_ && (job.trainer || job.engine == "torch")) {
    throw bad_input(fmt::format("a launcher started {} ranks, and only the native engine splits over ranks",
                                launched_->size()),
                    "run this job without the launcher; over several machines, use `covey server` and "
                    "`covey site`");
  }
}

void Simulation::simulate(std::span<Run* const> group, const RunObserver& observer) {
  if (group.front()->job().trainer) {
    return simulate_programs(*group.front(), job_options_.device, options_.parallel, observer);
  }
  if (launched_) return simulate_natively(group, job_options_, options_.parallel, &*launched_, observer);
  const auto in_torch = [&](bool follows_native) {
    for (Run* run : group) {
      try {
        if (stop_signal() == 0)
          simulate_in_torch(*run, job_options_.device, options_.parallel, follows_native, observer);
      } catch (const std::exception& error) {
        if (run == group.front()) throw;
        run->fail(as_error(error));
      }
    }
  };
  with_engine_of(
      group.front()->job(),
      [&] { simulate_natively(group, job_options_, options_.parallel, nullptr, observer); }, in_torch);
}

RunResult Simulation::run(const RunObserver& observer) {
  Run only(std::move(variants_.front()), options_.folder);
  simulate(std::array{&only}, observer);
  return only.result();
}

SweepResult Simulation::sweep(const RunObserver& observer) {
  const Path folder = sweep_folder_of(options_.folder, variants_.front().job.name);
  const std::vector<std::vector<size_t>> groups = group_variants(variants_);
  std::deque<Run> runs;
  for (Variant& variant : variants_) runs.emplace_back(std::move(variant), options_.folder, folder);
  if (options_.folder.resume) require_own_runs(folder, runs);
  if (const Job& first = runs.front().job(); groups.size() > 1 && !first.trainer) {
    log::note(
        fmt::format("the runs differ in their model, algorithm, steps or examples{}, so they train in {} "
                    "groups, one after another",
                    first.data.synthetic ? " (synthetic ones follow the seed)" : "", groups.size()));
  }
  for (const std::vector<size_t>& group : groups) {
    std::vector<Run*> members(group.size());
    std::ranges::transform(group, members.begin(), [&](size_t index) { return &runs[index]; });
    try {
      simulate(members, observer);
    } catch (const std::exception& error) {
      // Once some runs have been trained, their results are still owed.
      if (&group == &groups.front()) throw;
      for (Run* member : members) member->fail(as_error(error));
    }
    if (stop_status(runs) != 0) break;
  }
  leave_report(folder);
  SweepResult result{folder, std::vector<RunResult>(runs.size()), stop_status(runs)};
  std::ranges::transform(runs, result.runs.begin(), &Run::result);
  return result;
}

}  // namespace covey
