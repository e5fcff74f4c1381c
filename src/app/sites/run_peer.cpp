#include "app/sites/run_peer.h"

#include <nlohmann/json.hpp>
#include <thread>

#include "app/load_job.h"
#include "app/sites/job_description.h"
#include "app/sites/local_site.h"
#include "app/sites/script_site.h"
#include "app/sites/server_inputs.h"
#include "app/sites/site_data.h"
#include "app/sites/site_state.h"
#include "base/json.h"
#include "base/log.h"
#include "base/process.h"
#include "base/signals.h"
#include "base/text.h"
#include "job/trained_data.h"
#include "net/gate/gated_site.h"
#include "net/pki/digest.h"
#include "record/event_file.h"
#include "record/report/report.h"
#include "record/resume.h"
#include "tensor/weights_file.h"

namespace covey {
namespace {

Membership membership_in(const Job& job, const std::string& name) {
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
  PeerRun(const SwarmFiles& files, const swarm::PeerSetup& setup, const std::optional<Path>& out,
          const PeerObserver& observer)
      : files_(files),
        observer_(observer),
        job_(job_of(files.job, files.job_file, JobRole::Peer)),
        membership_(membership_in(job_, setup.identity.load().name())),
        gate_(setup.identity, files.site.allow),
        folder_(out.value_or(Path("runs") / (job_.name + "-" + membership_.name)), job_.name, true),
        peer_(job_, folder_, setup),
        inputs_(job_, "cpu"),
        start_{inputs_.initial().setup} {
    if (!setup.changes_job || !peer_.earlier()) return;
    start_.progress = peer_.earlier()->progress;
    try {
      start_.changed_settings =
          check_resumable(job_, start_.setup, {peer_.earlier()->setup, start_.progress, {}}, folder_.path());
    } catch (const Error& error) {
      throw bad_input(error.what(), "undo that change, or start a new run under another `name`");
    }
  }

  void run() {
    swarm::JobTerms terms = swarm::terms_of(job_, start_.setup, {});
    terms.open.clear();
    const std::optional<int> final_round = peer_.look_ahead(terms);
    // A peer that is started only to hand another the final model leaves its own record as it was.
    keeps_record_ =
        peer_.earlier() && peer_.earlier()->offer.round == final_round && has_finished_summary(folder_);
    catch_stop_signals();
    folder_.claim();
    log::note(fmt::format("{}: {}", job_.name, inputs_.describe("peer")));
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
    if (last->record && !job_.trainer && std::filesystem::exists(folder_.model())) {
      SiteState(folder_.path())
          .write_own_model(read_weights(folder_.model()), last->note.metadata,
                           last->record->standing_of(membership_.name));
    }
    observer_.finished(write_summary("finished", ""), folder_.path());
    if (!trainer_) return;
    if (last->record) trainer_->settle(last->offer.round, last->record->standing_of(membership_.name));
    trainer_->dismiss(last->offer.round, last->weights);
  }

 private:
  // Returns the job's id, once it may run.
  std::string await_admission(const net::Plan& plan, const std::string& graph) {
    std::string id = gate_.receive(plan, graph, describe_job_at(files_.site, plan, std::ssize(graph)));
    for (; !gate_.admits(id); throw_if_stopped()) std::this_thread::sleep_for(std::chrono::milliseconds(200));
    return id;
  }

  void make_trainer() {
    const net::ModelBrief brief = inputs_.brief();
    net::AdmittedJob admitted{
        .id = "", .plan = net::plan_of(job_, brief, "", 0), .job = {}, .weight = files_.site.weight};
    const net::Plan& plan = admitted.plan;
    const TemporaryFolder temporary;
    const Path graph = plan.has_graph ? temporary.path() / "model.pt2" : Path();
    if (plan.has_graph) write_atomically(graph, brief.graph);
    admitted.job = site_job_of(files_.site, parse_document(plan.settings, job_.file), membership_, graph);
    std::unique_ptr<net::SiteTrainer> trainer;
    // A script's own wishes decide whether its updates can be masked.
    if (admitted.job.scripts_own_loop()) {
      auto script = std::make_unique<ScriptSite>(admitted.job, files_.site, folder_.path());
      grant_wishes(script->wishes(), files_, job_);
      admitted.plan = net::plan_of(job_, brief, "", 0);
      trainer = std::move(script);
    }
    admitted.id = await_admission(plan, brief.graph);
    if (!trainer) trainer = open_site(admitted.job, files_.site, plan, folder_.path(), gate_.budget());
    admitted.common = [this] { return common_; };
    admitted.after_task = [this](const net::Task& task, const net::Answer& answer) {
      report_.value().after_task(task, answer, trainer_->facts().devices);
    };
    trainer_ = net::behind_gate(std::move(trainer), gate_, std::move(admitted));
  }

  swarm::Participant prepare() {
    const Stopwatch watch;
    make_trainer();
    net::DataTerms data = inputs_.data_terms();
    bind_site_terms(files_.site, trainer_->facts().terms, data);
    if (inputs_.shared())
      inputs_.initial().model.metadata[kTrainedDataKey] = trained_data_of(job_, data.columns);
    warn_of_idle_trim(job_, job_.clients.count);
    swarm::Participant own = participant(swarm::terms_of(job_, start_.setup, data));
    // Giving up a late task costs a program's start, and a script that owns its loop would lose its place.
    own.patience_seconds = job_.scripts_own_loop() ? INFINITY : 1 + 2 * watch.seconds();
    return own;
  }

  swarm::LeaderInputs leader_inputs() {
    return {start_.setup, inputs_.score(),
            [this](net::RemoteTrainer& trainer) {
              return inputs_.shared() ? StartingModel{inputs_.initial().model, {}}
                                      : inputs_.ask_for_starting_model(trainer);
            },
            [this](std::vector<std::string> buffers) {
              buffers.insert(buffers.end(), job_.server.buffers.begin(), job_.server.buffers.end());
              return inputs_.shared() ? inputs_.shared()->roles() : TensorRoles{buffers};
            }};
  }

  swarm::Participant participant(swarm::JobTerms terms) {
    swarm::Participant own{std::move(terms), leader_inputs(), trainer_.get()};
    if (!start_.setup.frozen.empty())
      own.starting_weights = std::make_shared<Tensors>(inputs_.initial().model.weights);
    if (inputs_.shared()) own.own_metadata = inputs_.shared()->model.metadata;
    own.joined = [this, agreed = own.terms.digests().fixed](const std::string& run) {
      // The run's id comes from etcd, and will name a file.
      common_ = {net::in_hex(net::sha256(run)).substr(0, 32), net::sha256(json_text(nlohmann::json(agreed)))};
      keep_earlier_job(folder_, start_);
      if (!keeps_record_) {
        std::filesystem::remove(folder_.summary());
        write_atomically(folder_.job(), job_.resolved.to_yaml() + "\n");
      }
      events_.emplace(folder_, peer_.earlier() ? peer_.earlier()->log_end().bytes : 0);
      report_.emplace(job_, inputs_.classes(), membership_.name,
                      trainer_ ? trainer_->facts().devices : std::vector<DeviceUsage>(), observer_);
    };
    own.adopted = [this](const swarm::Entry& entry, const swarm::State& state) {
      inputs_.forget_starting_weights();
      report_.value().after_round(entry, state);
      events_.value().catch_up(state.log_end().bytes);
    };
    return own;
  }

  Summary write_summary(const char* status, const std::string& error) {
    Summary summary = report_.value().summary();
    if (!job_.trainer) summary.engine = "native";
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

  const SwarmFiles& files_;
  const PeerObserver& observer_;
  Job job_;
  const Membership membership_;
  net::Gate gate_;
  net::AdmittedJob::Common common_;
  RunFolder folder_;
  swarm::Peer peer_;
  ServerInputs inputs_;
  RunStart start_;
  std::unique_ptr<net::SiteTrainer> trainer_;
  std::optional<PeerReport> report_;
  std::optional<EventFile> events_;
  bool keeps_record_ = false;
};

}  // namespace

void run_peer(const SwarmFiles& files, const swarm::PeerSetup& setup, const std::optional<Path>& out,
              const PeerObserver& observer) {
  PeerRun(files, setup, out, observer).run();
}

}  // namespace covey
