#include "app/sites/local_site.h"

#include "app/data_shares.h"
#include "app/executors.h"
#include "app/sites/shared_model.h"
#include "app/sites/site_budget.h"
#include "app/sites/site_data.h"
#include "app/sites/site_state.h"
#include "app/sites/update_encoder.h"
#include "app/statistics/findings.h"
#include "app/training_clients.h"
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
  LocalSite(Job job, const SiteFile& site, const net::Plan& plan, const Path& folder,
            net::BudgetLedger* ledger)
      : job_(std::move(job)), state_(folder, state_terms(job_)), encoder_(folder) {
    job_.trainer ? open_program(site, plan, folder / "clients") : open_engine(site, plan, ledger);
  }

  net::SiteFacts facts() override { return {trainer_->usage(), evaluates_ || validates_, terms_}; }

  net::Answer perform(const net::Task& task, const StoredTensors& model) override {
    if (task.kind == net::Task::Kind::Weights && job_.trainer) return offer_;
    if (task.kind == net::Task::Kind::Statistics) return statistics(task);
    expected_.require_in(model);
    require_sent_state(model);
    const bool trains = task.kind != net::Task::Kind::Evaluate;
    ClientStore* store = trainer_->client_store();
    if (store != nullptr) state_.restore(*store, task.round - (trains ? 1 : 0), task.standing);
    if (!trains) return scores(task, model);
    if (budget_) budget_->charge_round(task.round);
    ClientReply reply =
        trainer_->train_client(request_for_one(job_, *trainer_, task.round, client_), model, task.standing);
    if (store != nullptr && reply.report.fault.empty()) state_.save(*store, task.round);
    // It is measured on the examples themselves, with no noise.
    if (job_.example_privacy) reply.report.train = {};
    net::Answer answer{.report = reply.report,
                       .stored = reply.weights,
                       .holder = reply.holder,
                       .used_examples = used_examples_};
    encoder_.encode(task, model, answer);
    return answer;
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
    if (budget_) return noised_scores(task, found);
    if (!evaluates_) found = {{.train = {}, .fault = found.report.fault}, {}, found.validation};
    return {.report = found.report,
            .predictions = found.predictions,
            .validation = validates_ ? found.validation : Tallies()};
  }

  net::Answer statistics(const net::Task& task) {
    // Under DP-SGD, only a budget can pay for them.
    if (!engine_ || (job_.example_privacy && !budget_)) return {};
    const Dataset& dataset = engine_->runs().inputs.dataset();
    const ClientColumns columns(dataset, reading_, 0, budget_ ? 0 : min_examples_);
    if (budget_)
      return {.statistics =
                  budget_->noised_histograms(columns.histograms(task.known), dataset, task.describe())};
    if (task.known.is_empty()) return {.statistics = columns.moments()};
    net::Answer answer{.statistics = columns.histograms(task.known),
                       .findings = find_oddities(columns, task.known)};
    std::stable_partition(answer.findings.begin(), answer.findings.end(),
                          std::mem_fn(&net::Finding::is_grave));
    answer.findings.resize(std::min<size_t>(answer.findings.size(), net::kMostFindings));
    for (const net::Finding& finding : answer.findings)
      log::warning("this site tells the server that " + finding.text);
    return answer;
  }

  net::Answer noised_scores(const net::Task& task, const ClientEvaluation& exact) {
    net::Answer answer;
    if (evaluates_)
      answer.report.train = budget_.value().noised_score({exact.report.train}, task.describe()).metrics;
    if (validates_) answer.validation = budget_.value().noised_score(exact.validation, task.describe());
    return answer;
  }

  void open_budget(net::BudgetLedger& ledger, const Dataset& dataset) {
    const int held = dataset.clients.size(0);
    budget_.emplace(ledger, job_, held - held_count(job_, held));
    const bool has_accuracy =
        job_.model.loss != "mse" && dataset.target_width <= 1 && dataset.label_shape.empty();
    if (has_accuracy || (!evaluates_ && !validates_)) return;
    evaluates_ = validates_ = false;
    log::warning(
        "under a privacy budget, the only score is the accuracy of one label, so this site sends none");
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

  void open_engine(const SiteFile& site, const net::Plan& plan, net::BudgetLedger* ledger) {
    if (ledger != nullptr) SiteBudget::require_private(job_);
    LoadedData loaded = load_site_data(job_, site, plan.outputs);
    terms_ = data_terms(job_.data, loaded);
    reading_ = loaded.train;
    min_examples_ = site.allow.min_examples;
    // Under a budget, whether it has scores may not depend on labels that the job picks.
    const int tested = ledger != nullptr ? loaded.dataset.test.count()
                                         : counted_examples(job_, loaded.dataset, loaded.dataset.test);
    evaluates_ = tested >= site.allow.min_examples;
    if (loaded.dataset.test.count() > 0 && !evaluates_) {
      log::warning(fmt::format("data.test has {}, and allow.min_examples is {}, so this site sends no scores",
                               format_count(tested, "example"), site.allow.min_examples));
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
      validates_ = count >= site.allow.min_examples;
      if (!validates_) {
        log::warning(
            fmt::format("evaluate.holdout keeps {}, and allow.min_examples is {}, so this site sends no "
                        "validation scores",
                        format_count(count, "example"), site.allow.min_examples));
      }
    }
    if (ledger != nullptr) open_budget(*ledger, inputs.dataset());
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
    if (job_.trainer.value().takes_data) {
      LoadedData loaded = load_site_data(job_, site, 0);
      terms_ = data_terms(job_.data, loaded);
      give_data_to_program(job_, std::move(loaded));
    }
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
  UpdateEncoder encoder_;
  std::optional<NativeExecutor> engine_;
  std::optional<ProgramExecutor> program_;
  LocalTrainer* trainer_ = nullptr;  // of one of those
  int client_ = 0;                   // as it knows this site
  bool evaluates_ = false;
  bool validates_ = false;
  net::DataTerms terms_;
  ExpectedTensors expected_;
  std::optional<Reading> reading_;  // of the training data
  int min_examples_ = 0;
  std::optional<int> used_examples_;
  std::optional<SiteBudget> budget_;
  net::Answer offer_;
};

}  // namespace

std::unique_ptr<net::SiteTrainer> open_site(Job job, const SiteFile& site, const net::Plan& plan,
                                            const Path& folder, net::BudgetLedger* ledger) {
  return std::make_unique<LocalSite>(std::move(job), site, plan, folder, ledger);
}

}  // namespace covey
