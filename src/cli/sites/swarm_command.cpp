#include <nlohmann/json.hpp>

#include "app/sites/coordination.h"
#include "app/sites/native_site.h"
#include "app/sites/program_site.h"
#include "app/sites/script_site.h"
#include "base/process.h"
#include "base/signals.h"
#include "base/text.h"
#include "cli/sites/peer_report.h"
#include "cli/sites/site_trial.h"
#include "cli/sites/swarm_setup.h"
#include "job/trained_data.h"
#include "model/builtin/builtins.h"
#include "record/report/report.h"
#include "record/resume.h"

namespace covey {
namespace {

Membership place_in(const Job& job, const std::string& name) {
  std::vector<std::string> names;
  for (int index = 0; index < job.clients.count; ++index) {
    if (names.emplace_back(job.clients.name(index)) == name) return {name, index, job.clients.count};
  }
  throw bad_input(
      fmt::format("{} does not list the peer {} under `clients`", job.file.string(), in_quotes(name)),
      "add it at every peer, or use the --identity of " + first_few(names));
}

bool has_finished_summary(const RunFolder& folder) {
  if (!std::filesystem::exists(folder.summary())) return false;
  const auto summary = nlohmann::json::parse(read_file(folder.summary()), nullptr, false);
  return summary.contains("status") && summary["status"] == "finished";
}

class PeerRun {
 public:
  PeerRun(const SwarmOptions& options, SwarmFiles files)
      : files_(std::move(files)),
        setup_(peer_setup(options, files_.site)),
        job_(parse_coordinated_job(files_.job, options.job.file, JobRole::Peer)),
        place_(place_in(job_, setup_.identity.load().name())),
        folder_(options.out.value_or(Path("runs") / (job_.name + "-" + place_.name)), job_.name, true),
        peer_(job_, folder_, setup_),
        coordination_(job_, "cpu") {
    if (!options.changes_job || !peer_.earlier()) return;
    Beginning& beginning = coordination_.beginning();
    beginning.start.progress = peer_.earlier()->progress;
    try {
      beginning.changed_settings = check_resumable(
          job_, run_setup(), {peer_.earlier()->setup, beginning.start.progress, {}}, folder_.path());
    } catch (const Error& error) {
      throw bad_input(error.what(), "undo that change, or start a new run under another `name`");
    }
  }

  void run() {
    swarm::JobTerms terms = swarm::terms_of(job_, run_setup(), {});
    terms.open.clear();
    const std::optional<int> final_round = peer_.look_ahead(terms);
    // A peer that is started only to hand another the final model leaves its own record as it was.
    keeps_record_ =
        peer_.earlier() && peer_.earlier()->offer.round == final_round && has_finished_summary(folder_);
    catch_stop_signals();
    folder_.claim();
    log::note(fmt::format("{}: {}", job_.name, coordination_.describe("peer")));
    if (final_round) {
      log::warning(
          fmt::format("this run has already finished, so {}; for a new run, give the job another `name`",
                      job_.trainer ? "the script is not started, and the result is its model.safetensors"
                                   : "nothing is trained"));
    }
    swarm::SharedState last;
    try {
      last = peer_.run(final_round ? participant(terms) : prepare());
    } catch (const std::exception& error) {
      end_early(as_error(error));
    }
    print_result(write_summary("finished", ""), folder_.path());
    (void)std::fflush(stdout);
    if (!trainer_) return;
    if (last->record) trainer_->settle(last->offer.round, last->record->standing_of(place_.name));
    trainer_->dismiss(last->offer.round, last->weights);
  }

 private:
  const RunSetup& run_setup() { return coordination_.beginning().start.setup; }

  void make_trainer() {
    const std::optional<SharedModel>& shared = coordination_.shared();
    const net::ModelBrief brief = shared ? shared->brief() : net::ModelBrief();
    const net::Plan plan = net::plan_of(job_, brief, "", 0);
    const TemporaryFolder temporary;
    const Path graph = plan.has_graph ? temporary.path() / "model.pt2" : Path();
    if (plan.has_graph) write_atomically(graph, brief.graph);
    Job own =
        job_at_site(files_.site, parse_document(plan.settings, job_.file), place_, graph, builtin_names());
    if (own.scripts_own_loop()) {
      auto script = std::make_unique<ScriptSite>(std::move(own), files_.site, folder_.path());
      grant_wishes(script->wishes(), files_, job_);
      trainer_ = std::move(script);
    } else {
      trainer_ = own.trainer ? make_program_site(std::move(own), files_.site, plan, folder_.path())
                             : make_native_site(std::move(own), files_.site, plan);
    }
  }

  swarm::Participant prepare() {
    const Stopwatch watch;
    make_trainer();
    net::DataTerms data = coordination_.shared() ? coordination_.shared()->terms : net::DataTerms();
    try {
      net::bind_terms(trainer_->facts().terms, data);
    } catch (const Misfit& misfit) {
      throw bad_input(fmt::format("{} does not fit the job: {}", files_.site.file.string(), misfit.what()),
                      misfit.hint());
    }
    if (coordination_.shared()) {
      coordination_.beginning().model.metadata[kTrainedDataKey] = trained_data_of(job_, data.columns);
    }
    warn_of_idle_trim(job_, job_.clients.count);
    swarm::Participant own = participant(swarm::terms_of(job_, run_setup(), data));
    // Giving up a late task costs a program's start, and a script that owns its loop would lose its place.
    own.patience_seconds = job_.scripts_own_loop() ? INFINITY : 1 + 2 * watch.seconds();
    return own;
  }

  swarm::LeaderInputs leader_inputs() {
    return {run_setup(), coordination_.score(),
            [this](net::RemoteTrainer& trainer) {
              return coordination_.shared() ? StartingModel{coordination_.beginning().model, {}}
                                            : coordination_.ask_for_starting_model(trainer);
            },
            [this](std::vector<std::string> buffers) {
              buffers.insert(buffers.end(), job_.server.buffers.begin(), job_.server.buffers.end());
              return coordination_.shared() ? coordination_.shared()->roles() : TensorRoles{buffers};
            }};
  }

  swarm::Participant participant(swarm::JobTerms terms) {
    swarm::Participant own{std::move(terms), leader_inputs(), trainer_.get(), files_.site.weight};
    own.joined = [this] {
      if (!coordination_.beginning().changed_settings.empty())
        keep_earlier_job(folder_, coordination_.beginning());
      if (!keeps_record_) {
        std::filesystem::remove(folder_.summary());
        write_atomically(folder_.job(), job_.resolved.to_yaml() + "\n");
      }
      events_.emplace(folder_, peer_.earlier() ? peer_.earlier()->log_end().bytes : 0);
      report_.emplace(job_, coordination_.shared() ? coordination_.shared()->dataset.classes : 0, place_.name,
                      trainer_ ? trainer_->facts().devices : std::vector<DeviceUsage>());
    };
    own.after_task = [this](const net::Task& task, const net::Answer& answer) {
      report_.value().after_task(task, answer, trainer_->facts().devices);
    };
    own.adopted = [this](const swarm::Entry& entry, const swarm::State& state) {
      coordination_.forget_starting_weights();
      report_.value().after_round(entry, state);
      events_.value().catch_up(state.log_end().bytes);
    };
    return own;
  }

  Summary write_summary(const char* status, const std::string& error) {
    Summary summary = report_.value().summary();
    summary.status = status;
    summary.error = error;
    if (keeps_record_) return summary;
    write_atomically(folder_.summary(), summary_json(summary));
    leave_report(folder_.path());
    return summary;
  }

  [[noreturn]] void end_early(const Error& cause) {
    trainer_.reset();
    if (!report_) {
      folder_.withdraw();
      throw Error(cause);
    }
    const bool is_stop = cause.is_stop();
    const int round =
        write_summary(is_stop ? "stopped" : "failed", is_stop ? "" : cause.what()).progress.round;
    if (!is_stop) throw Error(cause);
    throw Error(cause.exit_status(), fmt::format("{} after round {}", cause.what(), round),
                "to take part again, give the same command");
  }

  const SwarmFiles files_;
  const swarm::PeerSetup setup_;
  Job job_;
  const Membership place_;
  RunFolder folder_;
  swarm::Peer peer_;
  Coordination coordination_;
  std::unique_ptr<net::SiteTrainer> trainer_;
  std::optional<PeerReport> report_;
  std::optional<EventFile> events_;
  bool keeps_record_ = false;
};

}  // namespace

void swarm_command(const SwarmOptions& options) {
  SwarmFiles files = read_swarm_files(options);
  if (!is_loopback(options, files.site)) return PeerRun(options, std::move(files)).run();
  if (files.job.find("clients") == nullptr) files.job.set("clients", Document::scalar("1"));
  loop_back_site(files.site, options.identity,
                 parse_coordinated_job(files.job, options.job.file, JobRole::Peer));
}

}  // namespace covey
