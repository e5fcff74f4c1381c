#include <algorithm>
#include <deque>

#include "app/load_job.h"
#include "app/ranks.h"
#include "base/log.h"
#include "base/signals.h"
#include "base/text.h"
#include "base/units.h"
#include "cli/commands.h"
#include "cli/inspect.h"
#include "cli/loopback.h"
#include "cli/results.h"
#include "cli/run_group.h"
#include "cluster/launcher.h"
#include "record/report/report.h"

namespace covey {
namespace {

bool is_stop(const std::optional<Error>& error) {
  return error && error->is_stop();
}

// 0 if there was no signal, which may have reached another rank alone.
int stop_status(const std::deque<PlannedRun>& runs) {
  for (const PlannedRun& run : runs) {
    if (is_stop(run.error)) return run.error.value().exit_status();
  }
  return stop_signal() != 0 ? kExitBySignal + stop_signal() : 0;
}

std::string result_line(const PlannedRun& run) {
  if (run.summary) return outcome_of(*run.summary);
  if (!run.error) return "not begun";
  return (is_stop(run.error) ? "" : "failed: ") + printable(run.error->what());
}

void report_sweep(const std::deque<PlannedRun>& runs, const Path& folder) {
  size_t widest = 0;
  for (const PlannedRun& run : runs) widest = std::max(widest, run.variant.label.size());
  for (const PlannedRun& run : runs) fmt::print("{:<{}}  {}\n", run.variant.label, widest, result_line(run));
  fmt::print("sweep folder: {}\n", printable(folder.string()));

  const auto has_failed = [](const PlannedRun& run) { return run.error && !is_stop(run.error); };
  if (const auto first = std::ranges::find_if(runs, has_failed); first != runs.end()) {
    throw failure(fmt::format("{} of the {} failed", std::ranges::count_if(runs, has_failed),
                              format_count(std::ssize(runs), "run")),
                  fmt::format("for {}: {}", first->variant.label, first->error.value().hint()));
  }
  if (std::ranges::all_of(runs, [](const PlannedRun& run) { return run.summary.has_value(); })) return;
  throw Error(stop_status(runs), "the sweep was stopped",
              "to go on, run the same sweep with --resume --out " + shell_word(folder.string()));
}

void run_sweep(std::vector<Variant> variants, const JobOptions& job_options, const RunOptions& options,
               cluster::Coordinator* launched) {
  const std::string name = variants.front().job.name;
  const Path folder = options.out      ? *options.out
                      : options.resume ? newest_run(name, true)
                                       : unused_run_path(name);
  if (std::error_code unreachable; std::filesystem::exists(RunFiles(folder).checkpoints(), unreachable)) {
    throw bad_input(fmt::format("{} holds one run, not a sweep", folder.string()), "choose another --out");
  }
  const std::vector<std::vector<size_t>> groups = group_variants(variants);
  std::deque<PlannedRun> runs;
  for (Variant& variant : variants) {
    RunFolder own(folder / variant.label, name, options.resume);
    runs.push_back({std::move(variant), std::move(own)});
  }
  const auto has_begun = [](const PlannedRun& run) {
    return std::filesystem::exists(run.folder.checkpoints());
  };
  if (options.resume && std::filesystem::exists(folder) && !std::filesystem::is_empty(folder) &&
      std::ranges::none_of(runs, has_begun)) {
    throw bad_input(fmt::format("--resume: {} holds none of this sweep's runs", folder.string()),
                    "repeat the --sweep flags that made it, or choose another --out");
  }
  if (groups.size() > 1 && !runs.front().variant.job.trainer) {
    log::note(fmt::format(
        "the runs differ in their model, steps or examples{}, so they train in {} groups, one after another",
        runs.front().variant.job.data.synthetic ? " (synthetic ones follow the seed)" : "", groups.size()));
  }
  for (const std::vector<size_t>& group : groups) {
    std::vector<PlannedRun*> members(group.size());
    std::ranges::transform(group, members.begin(), [&](size_t index) { return &runs[index]; });
    try {
      run_group(members, job_options, options, launched);
    } catch (const std::exception& error) {
      // Once some runs have been trained, their results are still owed.
      if (&group == &groups.front()) throw;
      for (PlannedRun* run : members) run->error = as_error(error);
    }
    if (stop_status(runs) != 0) break;
  }
  leave_report(folder);
  report_sweep(runs, folder);
}

}  // namespace

void run_command(const JobOptions& job_options, const RunOptions& given) {
  RunOptions options = given;
  if (options.sweeps.empty()) options.out = folder_to_resume(job_options.file, options.out, options.resume);
  std::optional<cluster::Coordinator> coordinator;
  if (cluster::Group* ranks = cluster::join_launched_ranks()) {
    if (ranks->rank() > 0) return help_as_rank(*ranks, job_options, options);
    coordinator.emplace(*ranks);
  }
  cluster::Coordinator* launched = coordinator ? &*coordinator : nullptr;
  std::vector<Variant> variants = load_variants(job_options, options.sweeps);
  if (coordinator && variants.front().job.trainer) {
    throw bad_input(fmt::format("a launcher started {} ranks, and only the native engine splits over ranks",
                                coordinator->size()),
                    "run a `trainer` job without the launcher; over several machines, use `covey server` and "
                    "`covey site`");
  }
  if (job_options.gpus && job_options.device == "cpu") log::warning("--gpus does nothing with --device cpu");
  if (options.json && !options.explain && !options.profile) {
    throw bad_input("--json goes with --explain or --profile",
                    "a run's own results are in its folder, as JSON");
  }
  if (options.explain || options.profile || options.check) {
    const std::string flag = options.explain ? "--explain" : options.profile ? "--profile" : "--check";
    if (job_options.gpus || coordinator) log::note(flag + " takes the whole cohort on one device");
    if (options.out) log::warning(flag + " writes no run folder, so --out does nothing");
    require_native(variants.front().job, flag);
    return inspect(std::move(variants), job_options, options);
  }
  if (options.loopback) return loopback(variants.front().job, job_options.device);
  if (!options.sweeps.empty()) return run_sweep(std::move(variants), job_options, options, launched);

  RunFolder folder(options.out, variants.front().job.name, options.resume);
  PlannedRun run{std::move(variants.front()), std::move(folder)};
  run_group(std::array{&run}, job_options, options, launched);
  if (run.error) throw Error(*run.error);
  print_result(run.summary.value(), run.folder.path());
}

}  // namespace covey
