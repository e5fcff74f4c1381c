#include <algorithm>
#include <deque>

#include "base/log.h"
#include "base/text.h"
#include "base/units.h"
#include "cli/commands.h"
#include "cli/explain.h"
#include "cli/results.h"
#include "cli/run_group.h"

namespace covey {
namespace {

bool is_stop(const std::optional<Error>& error) {
  return error && error->exit_status() > kExitBySignal;
}

Error sweep_stopped(const Error& cause, const Path& folder) {
  return {cause.exit_status(), "the sweep was stopped, and each run that had begun has a checkpoint",
          "to go on, run the same sweep with --resume --out " + shell_word(folder.string())};
}

void report_sweep(const std::deque<PlannedRun>& runs, const Path& folder) {
  size_t widest = 0;
  for (const PlannedRun& run : runs) widest = std::max(widest, run.variant.label.size());
  for (const PlannedRun& run : runs) {
    fmt::print("{:<{}}  {}\n", run.variant.label, widest,
               run.summary ? outcome_of(*run.summary) : "failed: " + printable(run.error.value().what()));
  }
  fmt::print("sweep folder: {}\n", printable(folder.string()));
  const auto failed =
      std::ranges::count_if(runs, [](const PlannedRun& run) { return run.error.has_value(); });
  if (failed == 0) return;
  throw failure(fmt::format("{} of the {} failed", failed, format_count(std::ssize(runs), "run")),
                "the others are complete; the list above gives each cause");
}

void run_sweep(std::vector<Variant> variants, const std::string& device, const RunOptions& options) {
  const std::string name = variants.front().job.name;
  const Path folder = options.out ? *options.out : options.resume ? newest_run(name) : unused_run_path(name);
  const std::vector<std::vector<size_t>> groups = group_variants(variants);
  std::deque<PlannedRun> runs;
  for (Variant& variant : variants) {
    RunFolder own(folder / variant.label, name, options.resume);
    runs.push_back({std::move(variant), std::move(own)});
  }
  if (groups.size() > 1) {
    log::note(fmt::format(
        "the runs differ in their model, examples or steps, so they train in {} groups, one after another",
        groups.size()));
  }
  for (const std::vector<size_t>& group : groups) {
    std::vector<PlannedRun*> members(group.size());
    std::ranges::transform(group, members.begin(), [&](size_t index) { return &runs[index]; });
    try {
      run_group(members, device, options);
    } catch (const Error& error) {
      // Once some runs have been trained, their results are still owed.
      if (&group == &groups.front()) throw;
      for (PlannedRun* run : members) run->error = error;
    }
    const auto stopped =
        std::ranges::find_if(members, [](const PlannedRun* run) { return is_stop(run->error); });
    if (stopped != members.end()) throw sweep_stopped((*stopped)->error.value(), folder);
  }
  report_sweep(runs, folder);
}

}  // namespace

void run_command(const JobOptions& job_options, const RunOptions& options) {
  std::vector<Variant> variants = load_variants(job_options, options.sweeps);
  if (options.explain) return explain(std::move(variants), options.parallel);
  if (!options.sweeps.empty()) return run_sweep(std::move(variants), job_options.device, options);

  RunFolder folder(options.out, variants.front().job.name, options.resume);
  PlannedRun run{std::move(variants.front()), std::move(folder)};
  run_group(std::array{&run}, job_options.device, options);
  if (run.error) throw Error(*run.error);
  print_result(run.summary.value(), run.folder.path());
}

}  // namespace covey
