#include "record/run_start.h"

#include "base/error.h"

namespace covey {

void prepare_server(const Job& job, Trainer& /*trainer*/, RunStart& start) {
  if (job.privacy || job.server.is_robust()) {
    throw bad_input("privacy and robust combining are not built yet in this version of Covey", "remove them");
  }
  if (!start.earlier) return;
  const bool same_optimizer = start.earlier->settings.at("server.optimizer") == job.server.optimizer;
  start.setup.optimizer_start = same_optimizer ? start.earlier->optimizer_start : start.progress.round;
}

}  // namespace covey
