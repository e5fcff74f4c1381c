#include "app/sites/local_site.h"

#include "app/executors.h"
#include "app/sites/shared_model.h"
#include "app/sites/site_data.h"
#include "app/sites/site_state.h"
#include "base/log.h"
#include "base/text.h"
#include "base/units.h"
#include "model/initializer.h"

namespace covey {
namespace {

// The tensors that a site can train, and what is said of a model with others.
struct ExpectedTensors {
  std::vector<TensorInfo> tensors;  // empty if any will do
  std::string owner;
  std::string hint;
  std::string summary;

  void require_in(const StoredTensors& model) const {
    const std::string difference =
        tensors.empty() ? "" : first_difference(tensors, without_sent_state(model.tensors), owner);
    if (!difference.empty()) throw Misfit(bad_input(difference, hint), summary);
  }
};

class LocalSite final : public net::SiteTrainer {
 public:
  LocalSite(Job job, const SiteFile& site, const net::Plan& plan, const Path& folder)
      : job_(std::move(job)), state_(folder, state_terms(job_)) {
    job_.trainer ? open_program(site, plan, folder / "clients") : open_engine(site, plan);
  }

  net::SiteFacts facts() override { return {trainer_->usage(), evaluates_ || validates_, terms_}; }

  net::Answer perform(const net::Task& task, const StoredTensors& model) override {
    if (task.kind == net::Task::Kind::Weights && job_.trainer) return offer_;
    expected_.require_in(model);
    require_sent_state(model);
    const bool trains = task.kind != net::Task::Kind::Evaluate;
    ClientStore* store = trainer_->client_store();
    if (store != nullptr) state_.restore(*store, task.round - (trains ? 1 : 0), task.standing);
    if (!trains) return scores(task, model);
    ClientReply reply =
        trainer_->train_client(request_for_one(job_, *trainer_, task.round, client_), model, task.standing);
    if (store != nullptr && reply.report.fault.empty()) state_.save(*store, task.round);
    // It is measured on the examples themselves, with no noise.
    if (job_.example_privacy) reply.report.train = {};
    return {.report = reply.report,
            .stored = reply.weights,
            .holder = reply.holder,
            .used_examples = used_examples_};
  }

  Metadata own_metadata() const override {
    return engine_ ? engine_->runs().prepared.front().model.metadata : Metadata();
  }
  void idle() override { trainer_->idle(); }
  void settle(int round, const Standing& standing) override { trainer_->settle(client_, round, standing); }
  void dismiss(int /*round*/, const StoredTensors& /*final_model*/) override { trainer_->dismiss(); }

 private:
  // Only of the splits that have enough examples.
  net::Answer scores(const net::Task& task, const StoredTensors& model) {
    if (!evaluates_ && !validates_) return {};
    ClientEvaluation found = trainer_->score_client(client_, task.round, model, task.standing);
    if (!evaluates_) found = {{.train = {}, .fault = found.report.fault}, {}, found.validation};
    return {.report = found.report,
            .predictions = found.predictions,
            .validation = validates_ ? found.validation : Tallies()};
  }

  void require_sent_state(const StoredTensors& model) const {
    for (const TensorInfo& sent : with_prefix_removed(model.tensors, kSentStatePrefix)) {
      // After its group and its vector.
      const std::string name = sent.name.substr(sent.name.find('/', sent.name.find('/') + 1) + 1);
      const auto like = std::ranges::find(expected_.tensors, name, &TensorInfo::name);
      if (like != expected_.tensors.end() && (like->shape != sent.shape || sent.type != kFloat32))
        throw Misfit(
            bad_input(fmt::format("the server's {} is not like the model's tensor", in_quotes(sent.name)),
                      expected_.hint),
            expected_.summary);
    }
  }

  void open_engine(const SiteFile& site, const net::Plan& plan) {
    LoadedData loaded = load_site_data(job_, site, plan.outputs);
    terms_ = data_terms(job_.data, loaded);
    const int tested = counted_examples(job_, loaded.dataset, loaded.dataset.test);
    evaluates_ = tested >= site.min_examples;
    if (loaded.dataset.test.count() > 0 && !evaluates_) {
      log::warning(fmt::format("data.test has {}, and allow.min_examples is {}, so this site sends no scores",
                               format_count(tested, "example"), site.min_examples));
    }
    NativeExecutor& executor = engine_.emplace(std::move(loaded));
    const Clients* held_out = executor.add_run(job_).options.held;
    const RunInputs& inputs = executor.runs().inputs;
    const int used =
        used_examples_.emplace(require_enough_examples(job_, site, inputs.dataset(), inputs.graph()));
    if (held_out != nullptr) {
      const int64_t count = int64_t{held_out->size(0)} *
                            counted_examples(job_, inputs.dataset(), inputs.dataset().train) /
                            inputs.dataset().train.count();
      validates_ = count >= site.min_examples;
      if (!validates_) {
        log::warning(
            fmt::format("evaluate.holdout keeps {}, and allow.min_examples is {}, so this site sends no "
                        "validation scores",
                        format_count(count, "example"), site.min_examples));
      }
    }
    expected_ = {expected_weights(inputs.graph()), "this site's model",
                 "check that the site and the server run the same Covey",
                 "its model's tensors are not the server's"};
    executor.open_one_device(site.device, job_);
    executor.start();
    trainer_ = &executor.trainer();
    const int held = inputs.dataset().clients.size(0);
    log::note(fmt::format("{}: {} on {}, {}, with {}{}", job_.name,
                          plan.has_graph ? "the job's own model" : job_.model.name, executor.device_name(),
                          executor.device().precision, format_count(held, "example"),
                          used < held ? fmt::format(", of which an update is made from {}", used) : ""));
  }

  void open_program(const SiteFile& site, const net::Plan& plan, const Path& folder) {
    make_folder(folder);
    job_.servers_keys = parse_document(plan.server, "the server's job");
    ProgramExecutor& executor = program_.emplace(job_, workers::choose_gpus(job_, site.device),
                                                 workers::ClientFolders(folder, job_.clients, false), 1);
    trainer_ = &executor.trainer;
    client_ = job_.own_index;
    // Most NVFlare scripts expect training tasks alone.
    evaluates_ = job_.trainer.value().api != "nvflare" || plan.states_evaluation;
    note_program_log(job_, executor.folders);
    // A program offers its weights only before its first task, and the server may ask later.
    if (!workers::is_asked_for_weights(job_.trainer.value(), plan.has_init || plan.outputs > 0)) return;
    const auto file =
        std::make_shared<Descriptor>(unnamed_file(executor.folders.root(), "keep the starting weights"));
    const workers::Reply offer = executor.trainer.offered_weights(file->get());
    offer_ = {{}, offer.stored, file, offer.buffers, offer.structure};
    expected_ = {offer.stored.tensors, "the site's program", "give every site's program the same model",
                 "its program's tensors are not the model's"};
  }

  Job job_;
  SiteState state_;
  std::optional<NativeExecutor> engine_;
  std::optional<ProgramExecutor> program_;
  LocalTrainer* trainer_ = nullptr;  // of one of those
  int client_ = 0;                   // as it knows this site
  bool evaluates_ = false;
  bool validates_ = false;
  net::DataTerms terms_;
  ExpectedTensors expected_;
  std::optional<int> used_examples_;
  net::Answer offer_;
};

}  // namespace

std::unique_ptr<net::SiteTrainer> open_site(Job job, const SiteFile& site, const net::Plan& plan,
                                            const Path& folder) {
  return std::make_unique<LocalSite>(std::move(job), site, plan, folder);
}

}  // namespace covey
