#include "net/gate/gated_site.h"

#include "base/log.h"
#include "base/text.h"
#include "net/gate/masked_answers.h"
#include "net/transport/wire.h"

namespace covey::net {
namespace {

class GatedSite final : public SiteTrainer {
 public:
  GatedSite(std::unique_ptr<SiteTrainer> trainer, Gate& gate, AdmittedJob job)
      : trainer_(std::move(trainer)), gate_(gate), job_(std::move(job)) {
    const Sharing& sharing = job_.plan.sharing;
    log::note(sharing.is_masked
                  ? "updates leave this site masked"
                  : fmt::format("updates leave this site unmasked, since {}",
                                sharing.why_clear.empty() ? "the server does not mask" : sharing.why_clear));
    // The site's own parser cannot refuse these, since it is not sent the job's `privacy`.
    require_from_server(
        !sharing.is_private() || (job_.job.evaluate.holdout == 0 && job_.job.evaluate.finetune == 0),
        "scores of its training data");
    const SiteFacts told = trainer_->facts();
    gate_.audit().add("ready",
                      {{"job", job_.id}, {"columns", told.terms.columns}, {"labels", told.terms.labels}});
  }

  SiteFacts facts() override {
    SiteFacts facts = trainer_->facts();
    facts.knows_later_tasks = true;
    return facts;
  }

  Answer perform(const Task& task, const StoredTensors& model) override {
    try {
      require_within_job(task);
      Json facts{{"job", job_.id}, {"task", task.describe()}, {"round", task.round}};
      Answer answer =
          task.masking.empty() ? answer_in_clear(task, model) : masked().answer(task, model, facts);
      facts["masked"] = !task.masking.empty();
      facts["bytes"] =
          static_cast<int64_t>(to_wire(answer).ByteSizeLong()) + packed_size(answer.stored.tensors);
      for (const Finding& finding : answer.findings) facts["findings"].push_back(finding.text);
      // Keys and shares tell nothing of the data, and need not wait for the disk.
      const bool tells_nothing =
          facts.value("what", "") == "keys" || facts.value("what", "").ends_with("shares");
      gate_.audit().add("sent", facts, !tells_nothing);
      return answer;
    } catch (const Misfit& misfit) {
      gate_.note_refusal(job_.id, misfit.what());
      throw;
    }
  }

  Metadata own_metadata() const override { return trainer_->own_metadata(); }
  bool may_try_again() const override { return trainer_->may_try_again(); }
  void idle() override { trainer_->idle(); }
  void settle(int round, const Standing& standing) override { trainer_->settle(round, standing); }

  void dismiss(int round, const StoredTensors& final_model) override {
    gate_.audit().add("finished", {{"job", job_.id}, {"round", round}});
    trainer_->dismiss(round, final_model);
  }

 private:
  static void require_from_server(bool holds, const std::string& asked) {
    if (holds) return;
    throw Misfit(bad_input(fmt::format("the server asked for {}, which its job does not allow", asked),
                           "an honest server never does: do not trust this one"),
                 "it was asked for " + asked);
  }

  void require_within_job(const Task& task) {
    const bool is_masked = job_.plan.sharing.is_masked;
    // An operator may deny a job at any time.
    gate_.admits(job_.id);
    require_from_server(task.round <= job_.job.rounds, fmt::format("round {}", task.round));
    require_from_server(!job_.plan.sharing.is_only_statistics || !task.has_model(), "more than statistics");
    // They have no noise, and would void the guarantee.
    require_from_server(task.kind != Task::Kind::Statistics || !job_.plan.sharing.is_private(), "statistics");
    if (task.kind == Task::Kind::Weights) {
      // A trainer offers only those that it had before any training.
      require_from_server(task.masking.empty(), "masked starting weights");
    } else if (task.masking.empty()) {
      require_from_server(!is_masked && task.kind != Task::Kind::Mask, "an unmasked answer");
      gate_.require_clear_allowed(job_.plan.sharing);
    } else {
      require_from_server(is_masked && task.encoding.is_plain(), "a masked answer");
    }
  }

  Answer work(const Task& task, const StoredTensors& model) {
    Answer answer = trainer_->perform(task, model);
    answer.report.weight = job_.weight.value_or(answer.report.weight);
    if (job_.after_task) job_.after_task(task, answer);
    return answer;
  }

  Answer answer_in_clear(const Task& task, const StoredTensors& model) {
    Answer answer = work(task, model);
    answer.stored.tensors =
        answer.report.fault.empty() ? without(answer.stored.tensors, task.frozen) : std::vector<TensorInfo>();
    return answer;
  }

  MaskedAnswers& masked() {
    if (!masked_)
      masked_.emplace(gate_, job_,
                      [this](const Task& task, const StoredTensors& model) { return work(task, model); });
    return *masked_;
  }

  std::unique_ptr<SiteTrainer> trainer_;
  Gate& gate_;
  const AdmittedJob job_;
  std::optional<MaskedAnswers> masked_;
};

}  // namespace

std::unique_ptr<SiteTrainer> behind_gate(std::unique_ptr<SiteTrainer> trainer, Gate& gate, AdmittedJob job) {
  return std::make_unique<GatedSite>(std::move(trainer), gate, std::move(job));
}

}  // namespace covey::net
