#include "app/sites/coordination.h"

#include "base/log.h"
#include "base/machine.h"
#include "base/units.h"
#include "engine/native_trainer.h"
#include "federation/buffers.h"
#include "record/resume.h"
#include "workers/starting_model.h"

namespace covey {
namespace {

// A function runs with this machine's Python, since the job's command is a simulation's.
std::optional<StartingModel> read_init_here(Job job) {
  if (job.model.init.file.empty()) return std::nullopt;
  TrainerSpec& trainer = job.trainer.value();
  trainer = {.command = {},
             .api = trainer.api,
             .app = "",
             .format = trainer.format,
             .gpus_per_client = 0,
             .gpu_memory = {},
             .config = trainer.config,
             .env = {},
             .workdir = trainer.job_dir,
             .job_dir = trainer.job_dir,
             .container = {},
             .keys = {}};
  workers::GpuChoice no_gpus;
  const workers::KeptFolder temporary;
  workers::ClientFolders folders(temporary.path() / "clients", job.clients, true);
  return workers::read_init(job, folders, no_gpus);
}

}  // namespace

Coordination::Coordination(Job& job, const std::string& device) : job_(job) {
  job.trainer ? begin_with_programs() : begin_natively(job, device);
  beginning_.start.setup.device = "sites";
  beginning_.start.setup.parallel = usable_cores();
}

void Coordination::begin_natively(Job& job, const std::string& device) {
  const SharedModel& shared = shared_.emplace(load_shared_model(job));
  beginning_ = begin(job_, shared.dataset.fingerprint(), shared.model);
  if (shared.dataset.test.count() == 0 || job_.evaluate_every == 0) return;
  // The job's precision and GPUs are for training.
  Job scoring = job_;
  if (scoring.precision == "tf32") scoring.precision = "auto";
  scoring.gpus = "all";
  const OpenDevice& opened = scoring_device_.emplace(open_device(device, scoring));
  log::note("data.test is scored here, on " + opened.device->usage().name);
  score_ = [&](const Tensors& weights) {
    return score_weights(*opened.device, shared.model.graph, shared.dataset, weights);
  };
  if (!opened.lease) return;
  score_(beginning_.model.weights);
  opened.lease->shrink();
}

void Coordination::begin_with_programs() {
  init_ = read_init_here(job_);
  // A function's weights may differ from call to call, and they matter only before round 1.
  const Tensors none;
  beginning_.start.setup =
      describe_setup(job_, 0, init_ && job_.model.init.function.empty() ? init_->state.weights : none);
}

StartingModel Coordination::ask_for_starting_model(net::RemoteTrainer& trainer) const {
  std::string site;
  StartingModel offer = trainer.ask_for_weights(site);
  StartingModel model = settle_starting_model(job_, init_, std::move(offer), site);
  require_known_statistics(job_, model.state.weights, model.buffers);
  return model;
}

void Coordination::forget_starting_weights() {
  init_.reset();
  beginning_.model = {};
}

std::string Coordination::describe(const char* member) const {
  return fmt::format(
      "{} at {}, {}", job_.trainer ? "their own programs" : job_.model.name,
      format_count(job_.clients.count, member),
      job_.rounds == kOpenEnded ? "until they end" : "for " + format_count(job_.rounds, "round"));
}

}  // namespace covey
