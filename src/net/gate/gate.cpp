#include "net/gate/gate.h"

#include "base/log.h"
#include "base/text.h"
#include "federation/secure/choice.h"

namespace covey::net {

Gate::Gate(const IdentityFolder& identity, SitePolicy policy)
    : Gate(identity, std::move(policy), identity.path()) {}

Gate::Gate(IdentityFolder identity, SitePolicy policy, Path records)
    : identity_(std::move(identity)),
      policy_(std::move(policy)),
      records_(std::move(records)),
      audit_(records_),
      pins_(records_) {
  Json facts{{"min_sites", policy_.min_sites},
             {"clear", policy_.clear},
             {"own_scores", policy_.tells_own_scores},
             {"jobs", policy_.needs_approval ? "approved" : "any"}};
  if (!policy_.is_of_program) facts["min_examples"] = policy_.min_examples;
  if (!policy_.is_of_program || !policy_.columns.empty())
    facts["columns"] = policy_.columns.empty() ? Json("all") : Json(policy_.columns);
  if (policy_.budget) {
    budget_.emplace(records_, *policy_.budget);
    facts["budget"] = {{"epsilon", policy_.budget->epsilon}, {"delta", policy_.budget->delta}};
  }
  try {
    audit_.add("started", facts);
  } catch (const Error& error) {
    throw bad_input(error.what(),
                    "a site keeps its audit log and its records beside its key: let it write there");
  }
}

std::string Gate::receive(const Plan& plan, const std::string& graph, const std::string& description) {
  std::string id = KeptJobs(records_).keep(plan, graph, description);
  audit_.add("job", {{"job", id}, {"run", plan.run}, {"masked", plan.sharing.is_masked}});
  try {
    if (!plan.sharing.is_masked) require_clear_allowed(plan.sharing);
    if (plan.sharing.is_private() && policy_.min_sites > kFewestMasked) {
      throw Misfit(
          bad_input(
              "this job's privacy is accounted for sums of 3 sites or more, and allow.min_sites is higher",
              "remove that key; each sum has all of its noise, however few are in it"),
          "its allow.min_sites is above 3, which the job's privacy does not allow for");
    }
  } catch (const Misfit& misfit) {
    note_refusal(id, misfit.what());
    throw;
  }
  return id;
}

bool Gate::admits(const std::string& job_id) {
  const KeptJobs jobs(records_);
  const KeptJobs::Verdict verdict = jobs.verdict_on(job_id);
  const std::string shown = KeptJobs::short_id(job_id);
  const std::string command = "covey approve --identity " + shell_word(identity_.path().string());
  if (verdict == KeptJobs::Verdict::Denied) {
    note_refusal(job_id, "it was denied");
    throw Misfit(
        bad_input(fmt::format("the job {} was denied", shown),
                  fmt::format("to let it run after all, start the site again after: {} {}", command, shown)),
        "its operator has denied the job", true);
  }
  if (verdict == KeptJobs::Verdict::Approved || !policy_.needs_approval) return true;
  if (std::exchange(announced_, job_id) != job_id) {
    jobs.note_waiting(job_id);
    log::warning(fmt::format("the job {} waits for approval; to see what it would do: {}", shown, command));
  }
  return false;
}

bool Gate::takes_final_model(const Plan& plan, int round) {
  const KeptJobs::Verdict verdict = KeptJobs(records_).verdict_on_run(plan.run);
  const bool takes = verdict == KeptJobs::Verdict::Approved ||
                     (verdict == KeptJobs::Verdict::None && !policy_.needs_approval);
  audit_.add("final model", {{"run", plan.run}, {"round", round}, {"kept", takes}});
  return takes;
}

void Gate::require_clear_allowed(const Sharing& sharing) const {
  const bool has_masked = policy_.clear == "first" && std::filesystem::exists(masked_mark());
  if (policy_.clear != "never" && !has_masked) return;
  const std::string why = sharing.why_clear.empty() ? "the server does not mask" : sharing.why_clear;
  throw Misfit(bad_input(fmt::format("this job's updates would leave unmasked, since {}; and {}", why,
                                     has_masked ? "this identity has masked before" : "allow.clear is never"),
                         "have the job changed; or, to let the server see this site's updates, write allow: "
                         "{clear: always} in the site's file"),
               "it sends no unmasked update, unless its file says allow: {clear: always}");
}

void Gate::note_masked_round() const {
  if (!std::filesystem::exists(masked_mark())) write_stored(masked_mark(), {{"since", format_time(now())}});
}

void Gate::note_refusal(const std::string& job_id, const std::string& reason) {
  audit_.add("refused", {{"job", job_id}, {"reason", reason}});
}

}  // namespace covey::net
