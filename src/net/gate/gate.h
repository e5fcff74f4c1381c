// A site's policy and its records, which outlast any job. They are kept in its identity's folder.
#pragma once

#include "net/audit_log.h"
#include "net/gate/budget_ledger.h"
#include "net/gate/kept_jobs.h"
#include "net/gate/pins.h"
#include "net/pki/identity.h"

namespace covey::net {

class Gate {
 public:
  // Throws bad input if the records cannot be written.
  Gate(const IdentityFolder& identity, SitePolicy policy);

  // For a test that keeps the records apart from the key.
  Gate(IdentityFolder identity, SitePolicy policy, Path records);

  // Keeps a copy of the job. Returns its id, or throws a Misfit if the policy forbids it.
  std::string receive(const Plan& plan, const std::string& graph, const std::string& description);

  // False while it waits for approval. Throws a Misfit if it has been denied.
  bool admits(const std::string& job_id);

  // Not of a run that was denied, or that waits for approval.
  bool takes_final_model(const Plan& plan, int round);

  // Throws a Misfit unless updates and scores may leave unmasked.
  void require_clear_allowed(const Sharing& sharing) const;
  void note_masked_round() const;

  const IdentityFolder& identity() const { return identity_; }
  const SitePolicy& policy() const { return policy_; }
  const Path& records() const { return records_; }
  AuditLog& audit() { return audit_; }
  Pins& pins() { return pins_; }

  // Null if the site has none.
  BudgetLedger* budget() { return budget_ ? &*budget_ : nullptr; }

  // Logs that the site will not go on with a job.
  void note_refusal(const std::string& job_id, const std::string& reason);

 private:
  Path masked_mark() const { return records_ / "masked.json"; }

  IdentityFolder identity_;
  SitePolicy policy_;
  Path records_;
  AuditLog audit_;
  Pins pins_;
  std::optional<BudgetLedger> budget_;
  std::string announced_;  // the job whose wait has been told of
};

}  // namespace covey::net
