#include "job/evaluate_spec.h"

#include "base/text.h"
#include "job/job.h"
#include "job/section.h"

namespace covey {
namespace {

void parse_metrics(const Section& evaluate, const Job& job, EvaluateSpec& spec) {
  const Words& known = evaluate.row("metrics").form(JobKey::Form::Choice).choices;
  const auto add = [&](const std::string& name) {
    if (name != "accuracy" && !spec.wants(name)) spec.metrics.push_back(name);
  };
  for (const std::string& written : evaluate.texts("metrics")) {
    const std::string name = lower_case(written);
    if (std::ranges::count(known, name) == 0) {
      const std::optional<std::string> guess = nearest(name, known);
      throw evaluate.error("metrics", "there is no metric " + in_quotes(written),
                           guess ? fmt::format("did you mean '{}'?", *guess) : "choose from " + join(known));
    }
    if (name != "loss") add(name);
  }
  if (evaluate.has("best")) {
    const std::string written = evaluate.text("best");
    const bool is_known = std::ranges::count(known, lower_case(written)) > 0;
    spec.best = is_known ? lower_case(written) : written;
    // A program reports what it likes.
    if (spec.best == "confusion" || (!is_known && !job.trainer)) {
      throw evaluate.error("best", "expected a metric that is one number, found " + in_quotes(written),
                           "name one such as accuracy, auc or loss");
    }
    if (!job.trainer && spec.best != "loss") add(spec.best);
  }
  const LossSpec& loss = job.model.loss_settings;
  if (!job.trainer && spec.wants("perplexity") &&
      (job.model.loss != "cross_entropy" || loss.has_weights() || loss.smoothing != 0)) {
    throw evaluate.error("metrics", "perplexity needs a cross-entropy with no weights or smoothing",
                         "remove it, or use loss: cross_entropy");
  }
}

void refuse_where_impossible(const Section& evaluate, const Job& job, const EvaluateSpec& spec) {
  for (const auto& [key, is_used] :
       {std::pair("holdout", spec.holdout > 0), {"finetune", spec.finetune > 0}}) {
    if (is_used && job.trainer) {
      throw evaluate.error(key, "needs Covey to train and score the model, and here a program does",
                           "remove it, and do that in the program's evaluation");
    }
    if (is_used && (job.privacy || (job.example_privacy && std::string_view(key) == "finetune"))) {
      throw evaluate.error(key, "would put scores of the training data in the run folder, with no noise",
                           "remove it, or `privacy`");
    }
  }
  for (const auto& [key, is_used] :
       {std::pair("best", !spec.best.empty()), {"patience", spec.patience > 0}}) {
    if (is_used && job.role == JobRole::Peer) {
      throw evaluate.error(key, "cannot be had in a swarm, whose peers agree on the latest model alone",
                           "remove it, or use `covey server`");
    }
    if (is_used && spec.every == 0)
      throw evaluate.error(key, "needs scores, and evaluate.every is 0", "set evaluate.every, or remove it");
  }
}

}  // namespace

EvaluateSpec parse_evaluate(const Section& top, const Job& job) {
  const Section evaluate = top.section("evaluate");
  // Most of NVFlare's scripts expect training tasks alone.
  const bool is_off = job.scripts_own_loop() || (job.runs_nvflare_scripts() && !top.has("evaluate"));
  EvaluateSpec spec;
  spec.every = static_cast<int>(evaluate.integer("every", is_off ? std::optional(0) : std::nullopt));
  parse_metrics(evaluate, job, spec);
  spec.holdout = evaluate.number("holdout");
  spec.finetune = static_cast<int>(evaluate.integer("finetune"));
  if (job.algorithm.name == kPooled) spec.finetune = 0;
  if (evaluate.has("patience")) spec.patience = static_cast<int>(evaluate.integer("patience"));
  refuse_where_impossible(evaluate, job, spec);
  return spec;
}

}  // namespace covey
