// Charges all that the native engine works out at a site to the site's privacy budget, before it is worked
// out.
#pragma once

#include "data/dataset.h"
#include "federation/secure/summands.h"
#include "job/site_file.h"
#include "net/gate/budget_ledger.h"

namespace covey {

class SiteBudget {
 public:
  // Throws a Misfit unless the job trains by DP-SGD.
  static void require_private(const Job& job);

  // `examples` are those that are trained on. The ledger must outlive this.
  SiteBudget(net::BudgetLedger& ledger, const Job& job, int examples);

  // Throws a Misfit if the budget cannot pay.
  void charge_round(int round);

  // The count of right answers, with noise, and nothing else. Empty if the budget cannot pay. Each example
  // must have one label.
  Tallies noised_score(const Tallies& exact, const std::string& purpose);

  // Empty if the budget cannot pay, or an example has more than one value in a column.
  Summands noised_histograms(Summands exact, const Dataset& dataset, const std::string& purpose);

 private:
  // The deviation of the noise for counts that one example changes by a vector of length 1. Empty if the
  // budget cannot pay.
  std::optional<double> charge_counts(const std::string& purpose);

  net::BudgetLedger& ledger_;
  std::string job_name_;
  PrivacyCharge round_;
};

}  // namespace covey
