#include <algorithm>
#include <utility>

#include "app/load_job.h"
#include "app/ranks.h"
#include "app/simulation.h"
#include "base/log.h"
#include "base/text.h"
#include "base/units.h"
#include "cli/commands.h"
#include "cli/progress.h"
#include "cli/results.h"
#include "cli/work_report.h"
#include "cluster/launcher.h"

namespace covey {
namespace {

bool has_failed(const RunResult& run) {
  return run.error && !run.error->is_stop();
}

std::string result_line(const RunResult& run) {
  if (run.summary) return outcome_of(*run.summary);
  if (!run.error) return "not begun";
  return (has_failed(run) ? "failed: " : "") + printable(run.error->what());
}

void report_sweep(const SweepResult& sweep) {
  const std::vector<RunResult>& runs = sweep.runs;
  size_t widest = 0;
  for (const RunResult& run : runs) widest = std::max(widest, run.label.size());
  for (const RunResult& run : runs) fmt::print("{:<{}}  {}\n", run.label, widest, result_line(run));
  fmt::print("sweep folder: {}\n", printable(sweep.folder.string()));

  if (const auto first = std::ranges::find_if(runs, has_failed); first != runs.end()) {
    throw failure(fmt::format("{} of the {} failed", std::ranges::count_if(runs, has_failed),
                              format_count(std::ssize(runs), "run")),
                  fmt::format("for {}: {}", first->label, first->error.value().hint()));
  }
  if (std::ranges::all_of(runs, [](const RunResult& run) { return run.summary.has_value(); })) return;
  throw Error(sweep.stop_status, "the sweep was stopped",
              "to go on, run the same sweep with --resume --out " + shell_word(sweep.folder.string()));
}

void inspect(std::vector<Variant>& variants, const std::string& device, std::optional<int> parallel,
             const RunMode& mode) {
  for (bool is_first = true; const JobGroup& group : job_groups(variants)) {
    if (!std::exchange(is_first, false) && !mode.json) fmt::print("\n");
    if (mode.check) {
      print_check(check_on_gpu(group, device, parallel));
    } else {
      const WorkReport report = mode.explain ? explain(group, parallel) : profile(group, device, parallel);
      (mode.json ? print_work_json : print_work_report)(report);
    }
  }
}

}  // namespace

void run_command(const JobOptions& job_options, const RunOptions& options, const RunMode& mode) {
  cluster::Group* ranks = cluster::join_launched_ranks();
  if (ranks != nullptr && ranks->rank() > 0) return help_as_rank(*ranks, job_options, options);
  Simulation simulation(job_options, options, ranks);
  Job& job = simulation.variants().front().job;
  if (job_options.gpus && job_options.device == "cpu") log::warning("--gpus does nothing with --device cpu");
  if (mode.json && !mode.explain && !mode.profile) {
    throw bad_input("--json goes with --explain or --profile",
                    "a run's own results are in its folder, as JSON");
  }
  if (mode.explain || mode.profile || mode.check) {
    const std::string flag = mode.explain ? "--explain" : mode.profile ? "--profile" : "--check";
    if (job_options.gpus || ranks != nullptr) log::note(flag + " takes the whole cohort on one device");
    if (options.folder.out) log::warning(flag + " writes no run folder, so --out does nothing");
    require_native(job, flag);
    return inspect(simulation.variants(), job_options.device, options.parallel, mode);
  }
  if (mode.loopback) return print_loopback(loop_back(job, job_options.device));
  if (!options.sweeps.empty()) return report_sweep(simulation.sweep(show_progress));
  const RunResult result = simulation.run(show_progress);
  if (result.error) throw Error(*result.error);
  print_result(result.summary.value(), result.folder);
}

}  // namespace covey
