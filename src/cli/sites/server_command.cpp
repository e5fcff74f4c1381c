#include "app/load_job.h"
#include "app/sites/coordination.h"
#include "base/log.h"
#include "base/signals.h"
#include "cli/progress.h"
#include "cli/results.h"
#include "cli/sites/commands.h"
#include "federation/buffers.h"
#include "job/trained_data.h"
#include "record/round_loop.h"

namespace covey {
namespace {

net::Hosting hosting_of(const ServerOptions& options) {
  net::Hosting hosting{net::parse_address(options.listen, "--listen", true)};
  for (const std::string& host : options.hosts) hosting.hosts.push_back(net::parse_host(host, "--host"));
  if (options.metrics) hosting.metrics = net::parse_address(*options.metrics, "--metrics", true);
  hosting.heartbeat_seconds = seconds_of_flag("--heartbeat", options.heartbeat, 0.1, 3600);
  return hosting;
}

class ServerRun {
 public:
  explicit ServerRun(const ServerOptions& options)
      : options_(options),
        hosting_(hosting_of(options)),
        job_(load_coordinated_job(options.job)),
        authority_(options.ca),
        folder_(options.out, job_.name, options.resume),
        store_(folder_),
        coordination_(job_, options.device) {
    refuse_swarm_script(job_.scripts_own_loop(), job_.file);
    if (options.resume) resume(job_, folder_, store_, options.out.has_value(), beginning_);
  }

  void run() {
    catch_stop_signals();
    folder_.claim();
    try {
      open_to_sites();
    } catch (const Error& error) {
      endpoint_.reset();
      end_before_first_round(job_, folder_, error);
      throw;
    }
    if (!beginning_.changed_settings.empty()) keep_earlier_job(folder_, beginning_);
    RecordedRun recorded(job_, trainer_.value(), folder_, store_, beginning_.start);
    Progress progress(job_, "", shared_ ? shared_->dataset.classes : 0, [&] { return recorded.summary(); });
    run_rounds(std::array{&recorded}, [&](size_t /*index*/, const RoundRecord& record) {
      if (record.round == 1) describe_data();
      endpoint_->note_round(record);
      progress.after_round(record, true);
    });
    if (const std::optional<Error>& error = recorded.error()) throw Error(*error);
    print_result(recorded.summary(), folder_.path());
    (void)std::fflush(stdout);
    endpoint_.value().note_finished();
    trainer_->dismiss();
  }

 private:
  StartingModel programs_model(net::RunRecord& record, net::RemoteTrainer& trainer) {
    if (beginning_.start.earlier) {
      StartingModel model = record.described(std::exchange(beginning_.model, {}), job_);
      if (!beginning_.changed_settings.empty())
        require_known_statistics(job_, model.state.weights, model.buffers);
      return model;
    }
    StartingModel model = coordination_.ask_for_starting_model(trainer);
    record.keep_description(model, job_);
    return model;
  }

  // Columns that the job leaves open are known once a site has joined.
  void describe_data() {
    if (shared_)
      trainer_.value().add_metadata(kTrainedDataKey, trained_data_of(job_, record_.value().columns()));
  }

  void open_to_sites() {
    const int round = beginning_.start.progress.round;
    net::RunRecord& record = record_.emplace(folder_.path());
    log::note(fmt::format("{}: {}", job_.name, coordination_.describe("site")));
    if (beginning_.start.resumed_from) log::note(fmt::format("resuming from round {}", round));
    record.start_terms(shared_ ? shared_->terms : net::DataTerms(), round);
    record.save();
    net::ServerEndpoint& endpoint = endpoint_.emplace(job_, shared_ ? shared_->brief() : net::ModelBrief(),
                                                      authority_, hosting_, record, round);
    net::RemoteTrainer& trainer =
        trainer_.emplace(job_, endpoint.sessions(), folder_.path(), coordination_.score());
    if (shared_) {
      trainer.set_model(std::exchange(beginning_.model, {}), shared_->roles(), round);
      describe_data();
    } else {
      const StartingModel model = programs_model(record, trainer);
      coordination_.forget_starting_weights();
      trainer.set_model(model.state, {model.buffers}, round);
    }
    prepare_server(job_, trainer, beginning_.start);
  }

  const ServerOptions& options_;
  net::Hosting hosting_;
  Job job_;
  net::Authority authority_;
  RunFolder folder_;
  CheckpointStore store_;
  Coordination coordination_;
  const std::optional<SharedModel>& shared_ = coordination_.shared();
  Beginning& beginning_ = coordination_.beginning();
  std::optional<net::RunRecord> record_;
  std::optional<net::ServerEndpoint> endpoint_;
  std::optional<net::RemoteTrainer> trainer_;
};

}  // namespace

void server_command(const ServerOptions& options) {
  ServerOptions own = options;
  own.out = folder_to_resume(options.job.file, options.out, options.resume);
  ServerRun(own).run();
}

}  // namespace covey
