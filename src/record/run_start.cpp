#include "record/run_start.h"

#include <algorithm>

#include "base/machine.h"

namespace covey {
namespace {

// The same noise on two different models would cancel in their difference. So a key serves only for as long
// as every round that it has served would be repeated exactly, in this folder or in a copy of it.
bool may_keep_key(const RunSetup& earlier, const RunSetup& now) {
  // A program of the user's own may not repeat itself.
  return !now.identity.contains("clients") && !earlier.shares_cohort && !now.shares_cohort &&
         earlier.settings == now.settings && earlier.device == now.device &&
         earlier.parallel == now.parallel && earlier.kernels == now.kernels;
}

ServerSetup resumed_setup(const Job& job, const RunStart& start) {
  const RunSetup& earlier = start.earlier.value();
  ServerSetup setup = earlier.server;
  if (earlier.settings.at("server.optimizer") != job.server.optimizer) {
    setup.optimizer_start = start.progress.round;
  }
  if (setup.privacy && !may_keep_key(earlier, start.setup)) setup.privacy->key = new_secret_key();
  return setup;
}

}  // namespace

void prepare_server(const Job& job, Trainer& trainer, RunStart& start) {
  ServerSetup& setup = start.setup.server;
  if (start.earlier) {
    setup = resumed_setup(job, start);
  } else if (job.privacy) {
    setup.privacy = set_up_privacy(job, trainer);
  }
  if (job.is_private() && !start.earlier) start.progress.epsilon = 0;
  start.server =
      std::make_shared<Server>(job, trainer, setup, std::clamp(start.setup.parallel, 1, usable_cores()));
}

}  // namespace covey
