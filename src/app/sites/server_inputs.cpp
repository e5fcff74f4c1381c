#include "app/sites/server_inputs.h"

#include "app/own_algorithm.h"
#include "app/scoring.h"
#include "base/log.h"
#include "base/machine.h"
#include "base/units.h"
#include "engine/native_trainer.h"
#include "federation/buffers.h"
#include "federation/secure/choice.h"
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

ServerInputs::ServerInputs(Job& job, const std::string& device) : job_(job) {
  open_own_algorithm(job);
  why_clear(job);
  job.trainer ? load_init() : load_natively(job, device);
  initial_.setup.device = "sites";
  initial_.setup.parallel = usable_cores();
}

void ServerInputs::load_natively(Job& job, const std::string& device) {
  const SharedModel& shared = shared_.emplace(load_shared_model(job));
  initial_ = initial_state(job_, shared.dataset.fingerprint(), shared.model);
  const Scoring wanted = scoring_of(job_, shared.model);
  if (shared.dataset.test.count() == 0 || job_.evaluate.every == 0) return;
  if (!job_.model.personal.empty())
    return log::note("data.test is not scored here: with personal layers, only the sites have whole models");
  // The job's precision and GPUs are for training.
  Job scoring = job_;
  if (scoring.precision == "tf32") scoring.precision = "auto";
  scoring.gpus = "all";
  const OpenDevice& opened = scoring_device_.emplace(open_device(device, scoring));
  log::note("data.test is scored here, on " + opened.device->usage().name);
  score_ = [&, wanted](const Tensors& weights) {
    return score_weights(*opened.device, shared.model.graph, shared.dataset, weights, wanted);
  };
  if (!opened.lease) return;
  score_(initial_.model.weights);
  opened.lease->shrink();
}

void ServerInputs::load_init() {
  init_ = read_init_here(job_);
  initial_.setup = init_ ? program_setup(job_, init_->state.weights) : program_setup(job_, {});
}

StartingModel ServerInputs::ask_for_starting_model(net::RemoteTrainer& trainer) const {
  std::string site;
  StartingModel offer = trainer.ask_for_weights(site);
  StartingModel model = settle_starting_model(job_, init_, std::move(offer), site);
  require_known_statistics(job_, model.state.weights, model.buffers);
  return model;
}

void ServerInputs::forget_starting_weights() {
  init_.reset();
  initial_.model = {};
}

std::string ServerInputs::describe(const char* member) const {
  return fmt::format(
      "{} at {}, {}", job_.trainer ? "their own programs" : job_.model.name,
      format_count(job_.clients.count, member),
      job_.rounds == kOpenEnded ? "until they end" : "for " + format_count(job_.rounds, "round"));
}

}  // namespace covey
