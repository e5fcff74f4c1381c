#include "federation/reply_pipeline.h"

namespace covey {

void ReplyPipeline::require_compatible(const AlgorithmTraits& whole) const {
  for (const auto& stage : stages_) stage->require_compatible(whole);
}

std::vector<ClientReport> ReplyPipeline::process(const RoundRequest& request, Updates& updates) const {
  std::vector<ClientReport> reports(updates.reports().begin(), updates.reports().end());
  for (int index = 0; index < std::ssize(reports); ++index) {
    Reply reply(request, reports[index], updates, index);
    for (const auto& stage : stages_) {
      if (reply.report.fault.empty()) stage->apply(reply);
    }
    if (!reply.report.fault.empty()) reply.report.factor = 0;
  }
  return reports;
}

std::vector<UpdateFactor> factors_of(std::span<const ClientReport> reports) {
  std::vector<UpdateFactor> factors;
  factors.reserve(reports.size());
  for (const ClientReport& report : reports) {
    factors.push_back({static_cast<float>(report.factor * report.scale), static_cast<float>(report.factor)});
  }
  return factors;
}

}  // namespace covey
