#include "app/sites/serve.h"

#include "app/load_job.h"
#include "app/sites/server_inputs.h"
#include "app/statistics/survey.h"
#include "base/log.h"
#include "base/units.h"
#include "federation/buffers.h"
#include "job/trained_data.h"

namespace covey {
namespace {

// The open port of a run whose folder is claimed, and the trainer that reaches the sites through it.
class ServedSites {
 public:
  // `model` is what the run goes on from. With none yet, a job of programs waits here for a site to offer
  // one.
  ServedSites(Run& run, ServerInputs& inputs, ModelState model, const net::Authority& authority,
              const net::Hosting& hosting)
      : job_(run.job()),
        shared_(inputs.shared()),
        record_(run.folder().path()),
        survey_(job_, run.folder().statistics()) {
    const int round = run.start().progress.round;
    log::note(fmt::format("{}: {}", job_.name, inputs.describe("site")));
    run.note_resumption();
    record_.start_terms(inputs.data_terms(), round);
    record_.keep_masking(job_, round);
    record_.save();
    net::ServerEndpoint& endpoint =
        endpoint_.emplace(job_, inputs.brief(), authority, hosting, record_, round);
    net::RemoteTrainer& trainer =
        trainer_.emplace(job_, endpoint.sessions(), run.folder().path(), inputs.score());
    endpoint.offer_statistics([this](const auto& site) { return survey_.ask(site); });
    if (shared_) {
      trainer.set_interlude([this, is_first = round == 0 && Survey::comes_first(job_)] {
        if (survey_.is_wanted() || (is_first && !survey_.is_done()))
          survey_.take(
              trainer_.value(), shared_.value().dataset, [this] { return record_.columns(); }, is_first);
      });
      trainer.set_model(std::exchange(model, {}), shared_->roles(), round, run.start().setup.frozen);
      describe_data();
    } else {
      const StartingModel start = programs_model(run.start(), inputs, std::move(model));
      inputs.forget_starting_weights();
      trainer.set_model(start.state, {start.buffers}, round);
    }
    run.set_trainer(trainer);
  }

  void after_round(const RoundRecord& record) {
    if (record.round == 1) describe_data();
    endpoint_.value().note_round(record);
  }

  void dismiss() {
    endpoint_.value().note_finished();
    trainer_.value().dismiss();
  }

 private:
  StartingModel programs_model(const RunStart& start, const ServerInputs& inputs, ModelState restored) {
    if (start.earlier) {
      StartingModel model = record_.described(std::move(restored), job_);
      if (!start.changed_settings.empty()) require_known_statistics(job_, model.state.weights, model.buffers);
      return model;
    }
    StartingModel model = inputs.ask_for_starting_model(trainer_.value());
    record_.keep_description(model, job_);
    return model;
  }

  // Columns that the job leaves open are known once a site has joined.
  void describe_data() {
    if (shared_) trainer_.value().add_metadata(kTrainedDataKey, trained_data_of(job_, record_.columns()));
  }

  const Job& job_;
  const std::optional<SharedModel>& shared_;
  net::RunRecord record_;
  Survey survey_;
  std::optional<net::ServerEndpoint> endpoint_;
  std::optional<net::RemoteTrainer> trainer_;
};

void survey_sites(Run& run, Survey& survey, const net::Authority& authority, const net::Hosting& hosting) {
  Job job = job_before_statistics(run.job());
  job.evaluate.every = 0;
  const ServerInputs inputs(job, "cpu");
  net::RunRecord record(run.folder().path());
  record.start_terms(inputs.data_terms(), 0);
  record.save();
  net::ModelBrief brief = inputs.brief();
  brief.is_only_statistics = true;
  log::note(fmt::format("{}: asking {} for the statistics of their columns", job.name,
                        format_count(job.clients.count, "site")));
  net::ServerEndpoint endpoint(job, brief, authority, hosting, record, 0);
  net::RemoteTrainer trainer(job, endpoint.sessions(), run.folder().path(), {});
  survey.take(
      trainer, inputs.shared().value().dataset, [&] { return record.columns(); }, true);
}

// The model and its test data depend on the scaling, so the sites are first served a job that only asks for
// it.
void learn_from_sites(Run& run, const net::Authority& authority, const net::Hosting& hosting) {
  Document settled = run.job().written;
  const bool has_begun = std::filesystem::exists(run.folder().latest_checkpoint());
  if (has_begun && !std::filesystem::exists(run.folder().statistics())) {
    throw bad_input(fmt::format("cannot resume: {} is missing", run.folder().statistics().string()),
                    "resume with the run's own job.yaml, which has the numbers that were learnt");
  }
  run.claim([&] {
    // Until there is a checkpoint, the job's columns may still change.
    if (!has_begun) std::filesystem::remove(run.folder().statistics());
    Survey survey(run.job(), run.folder().statistics());
    if (!survey.is_done()) survey_sites(run, survey, authority, hosting);
    survey.settle(settled);
  });
  run.job() = job_of(settled, run.job().file, JobRole::Server);
}

}  // namespace

void serve(const ServerOptions& options, const net::Hosting& hosting, const RunObserver& observer,
           const ResultObserver& finished) {
  Job job = load_job(options.job, JobRole::Server);
  const net::Authority authority(options.ca);
  Run run({"", std::move(job)}, options.folder);
  if (run.job().data.learns_from_all()) learn_from_sites(run, authority, hosting);
  ServerInputs inputs(run.job(), options.device);
  refuse_swarm_script(run.job().scripts_own_loop(), run.job().file);
  ModelState model = run.restore(std::move(inputs.initial()));
  std::unique_ptr<ServedSites> sites;
  run.claim(
      [&] { sites = std::make_unique<ServedSites>(run, inputs, std::move(model), authority, hosting); });
  train_runs(std::array{&run}, inputs.classes(), [&](const RunView& view) -> RoundObserver {
    return [&sites, show = observer(view)](const RoundRecord& record, bool speaks_for_all) {
      sites->after_round(record);
      show(record, speaks_for_all);
    };
  });
  const RunResult result = run.result();
  if (result.error) throw Error(*result.error);
  finished(result.summary.value(), result.folder);
  sites->dismiss();
}

}  // namespace covey
