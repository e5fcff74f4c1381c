// The privacy that a site's examples have spent, over every job that its identity has trained.
#pragma once

#include <map>

#include "federation/privacy/accountant.h"
#include "job/site_policy.h"
#include "net/journal.h"

namespace covey::net {

class BudgetLedger {
 public:
  // Throws bad input if the audit log shows that the identity had a ledger, and it is gone.
  BudgetLedger(const Path& identity, const PrivacyBudget& budget);

  // False, with nothing spent, if it would take the total past the budget. Else it is on the disk.
  bool spend(const PrivacyCharge& charge, const std::string& purpose);

  // The total, and what it would be after one more charge.
  double epsilon(const std::optional<PrivacyCharge>& further = {});

  const PrivacyBudget& budget() const { return budget_; }

 private:
  using Uses = std::map<std::pair<double, double>, int64_t>;  // by deviation and rate

  static Uses with(Uses uses, const PrivacyCharge& charge);
  double epsilon_of(const Uses& uses) const;
  bool is_within_budget(const PrivacyCharge& charge);

  PrivacyBudget budget_;
  Uses spent_;
  Uses affordable_;  // known to be within the budget, so that most charges need no accountant
  Journal journal_;
};

}  // namespace covey::net
