#include "app/load_job.h"
#include "cli/commands.h"
#include "cli/work_report.h"

namespace covey {

void tune_command(const JobOptions& job_options, const RunOptions& options) {
  std::vector<Variant> variants = load_variants(job_options, options.sweeps);
  require_native(variants.front().job, "`covey tune`");
  for (const JobGroup& group : job_groups(variants))
    print_tuning(tune(group, job_options.device, options.parallel));
}

}  // namespace covey
