// A round of training whose updates the server sees only as a sum.
#pragma once

#include "federation/host_model.h"
#include "net/server/masked_sum.h"

namespace covey::net {

class MaskedUpdates final : public Updates {
 public:
  MaskedUpdates(std::vector<ClientReport> reports, CohortTotals totals)
      : reports_(std::move(reports)), totals_(std::move(totals)) {}

  std::span<const ClientReport> reports() const override { return reports_; }
  const CohortTotals* masked_totals() const override { return &totals_; }

 private:
  std::vector<ClientReport> reports_;
  CohortTotals totals_;
};

// Adds the sum to the model's pending ones. Throws, with the weights unchanged, if it is implausible.
MaskedUpdates sum_masked_updates(const Job& job, const RoundRequest& round, SiteRequest request,
                                 MaskedSummer& summer, HostModel& model);

}  // namespace covey::net
