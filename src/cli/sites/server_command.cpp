#include "base/log.h"
#include "base/machine.h"
#include "base/signals.h"
#include "base/text.h"
#include "base/units.h"
#include "cli/beginning.h"
#include "cli/open_device.h"
#include "cli/progress.h"
#include "cli/results.h"
#include "cli/sites/commands.h"
#include "cli/sites/shared_model.h"
#include "engine/native_trainer.h"
#include "net/remote_trainer.h"
#include "record/resume.h"
#include "record/round_loop.h"
#include "workers/starting_model.h"

namespace covey {
namespace {

net::Hosting hosting_of(const ServerOptions& options) {
  net::Hosting hosting{net::parse_address(options.listen, "--listen", true)};
  for (const std::string& host : options.hosts) hosting.hosts.push_back(net::parse_host(host, "--host"));
  if (options.metrics) hosting.metrics = net::parse_address(*options.metrics, "--metrics", true);
  hosting.heartbeat_seconds = seconds_of_flag("--heartbeat", options.heartbeat, 0.1, 3600);
  return hosting;
}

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
             .container = {}};
  workers::GpuChoice no_gpus;
  const workers::KeptFolder temporary;
  workers::ClientFolders folders(temporary.path() / "clients", job.clients, true);
  return workers::read_init(job, folders, no_gpus);
}

class ServerRun {
 public:
  explicit ServerRun(const ServerOptions& options)
      : options_(options),
        hosting_(hosting_of(options)),
        job_(load_coordinated_job(options.job)),
        authority_(options.ca),
        folder_(options.out, job_.name, options.resume),
        store_(folder_) {
    job_.trainer ? begin_with_programs() : begin_natively();
    beginning_.start.setup.device = "sites";
    beginning_.start.setup.parallel = usable_cores();
    if (options.resume) resume(job_, folder_, store_, options.out.has_value(), beginning_);
  }

  void run() {
    catch_stop_signals();
    folder_.claim();
    try {
      open_to_sites();
    } catch (const Error& error) {
      desk_.reset();
      end_before_first_round(job_, folder_, error);
      throw;
    }
    if (!beginning_.changed_settings.empty()) keep_earlier_job(folder_, beginning_);
    RecordedRun recorded(job_, trainer_.value(), folder_, store_, beginning_.start);
    Progress progress(job_, "", shared_ ? shared_->dataset.classes : 0, recorded);
    run_rounds(std::array{&recorded}, [&](size_t /*index*/, const RoundRecord& record) {
      desk_->note_round(record);
      progress.after_round(record, true);
    });
    if (const std::optional<Error>& error = recorded.error()) throw Error(*error);
    print_result(recorded.summary(), folder_.path());
    (void)std::fflush(stdout);
    desk_.value().note_finished();
    trainer_->dismiss();
  }

 private:
  void begin_natively() {
    const SharedModel& shared = shared_.emplace(load_shared_model(job_));
    beginning_ = begin(job_, shared.dataset.fingerprint(), shared.model);
    if (shared.dataset.test.count() == 0 || job_.evaluate_every == 0) return;
    // The job's precision and GPUs are for training.
    Job scoring = job_;
    if (scoring.precision == "tf32") scoring.precision = "auto";
    scoring.gpus = "all";
    const OpenDevice& opened = scoring_device_.emplace(open_device(options_.device, scoring));
    log::note("data.test is scored here, on " + opened.device->usage().name);
    score_ = [&](const Tensors& weights) {
      return score_weights(*opened.device, shared.model.graph, shared.dataset, weights);
    };
    if (!opened.lease) return;
    score_(beginning_.model.weights);
    opened.lease->shrink();
  }

  void begin_with_programs() {
    init_ = read_init_here(job_);
    // A function's weights may differ from call to call, and they matter only before round 1.
    const Tensors none;
    beginning_.start.setup =
        describe_setup(job_, 0, init_ && job_.model.init.function.empty() ? init_->state.weights : none);
  }

  StartingModel programs_model(net::RunRecord& record, net::RemoteTrainer& trainer) {
    if (beginning_.start.earlier) return record.described(std::exchange(beginning_.model, {}), job_);
    std::string site;
    StartingModel offer = trainer.ask_for_weights(site);
    StartingModel model = settle_starting_model(job_, std::move(init_), std::move(offer), site);
    record.keep_description(model, job_);
    return model;
  }

  void open_to_sites() {
    const int round = beginning_.start.progress.round;
    net::RunRecord& record = record_.emplace(folder_.path());
    log::note(fmt::format("{}: {} at {}, for {}", job_.name,
                          job_.trainer ? "their own programs" : job_.model.name,
                          format_count(job_.clients.count, "site"), format_count(job_.rounds, "round")));
    if (beginning_.start.resumed_from) log::note(fmt::format("resuming from round {}", round));
    record.start_terms(shared_ ? shared_->terms : net::DataTerms(), round);
    record.save();
    net::FrontDesk& desk = desk_.emplace(job_, shared_ ? shared_->brief() : net::ModelBrief(), authority_,
                                         hosting_, record, round);
    net::RemoteTrainer& trainer = trainer_.emplace(job_, desk.roster(), folder_.path(), score_);
    if (shared_) {
      trainer.set_model(std::exchange(beginning_.model, {}), shared_->roles(), round);
    } else {
      StartingModel model = programs_model(record, trainer);
      init_.reset();
      trainer.set_model(std::move(model.state), {model.buffers}, round);
    }
    prepare_server(job_, trainer, beginning_.start);
  }

  const ServerOptions& options_;
  net::Hosting hosting_;
  Job job_;
  net::Authority authority_;
  RunFolder folder_;
  CheckpointStore store_;
  std::optional<SharedModel> shared_;
  std::optional<StartingModel> init_;
  std::optional<OpenDevice> scoring_device_;
  std::function<Score(const Tensors&)> score_;
  Beginning beginning_;
  std::optional<net::RunRecord> record_;
  std::optional<net::FrontDesk> desk_;
  std::optional<net::RemoteTrainer> trainer_;
};

}  // namespace

void server_command(const ServerOptions& options) {
  ServerRun(options).run();
}

}  // namespace covey
