#include "federation/reply_pipeline.h"

#include "base/error.h"
#include "federation/algorithm.h"

namespace covey {

double Reply::norm() const {
  ensure(traits_.reads_norms, "an algorithm that reads norms says so in its traits");
  return updates_.norm(index_);
}

Tensors Reply::update() const {
  ensure(traits_.reads_updates, "an algorithm that reads updates says so in its traits");
  return updates_.fetch(index_);
}

ReplyPipeline::ReplyPipeline(const Algorithm& algorithm) : traits_(algorithm.traits()) {
  algorithm.add_reply_stages(*this);
  for (const auto& stage : stages_) stage->require_compatible(traits_);
}

std::vector<ClientReport> ReplyPipeline::process(const RoundRequest& request, Updates& updates) const {
  std::vector<ClientReport> reports(updates.reports().begin(), updates.reports().end());
  for (int index = 0; index < std::ssize(reports); ++index) {
    Reply reply(traits_, request, reports[index], updates, index);
    for (const auto& stage : stages_) {
      if (reply.report().fault.empty()) stage->apply(reply);
    }
    if (!reply.report().fault.empty()) reply.report().factor = 0;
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

void add_to_sums(Updates& updates, std::span<const ClientReport> reports, int side_sums) {
  updates.add_to_sum(factors_of(reports));
  for (int side = 0; side < side_sums; ++side) {
    std::vector<UpdateFactor> factors;
    for (const ClientReport& report : reports)
      factors.push_back({report.factor != 0 ? report.side_factors.at(side) : 0});
    updates.add_to_side_sum(side, factors);
  }
}

}  // namespace covey
