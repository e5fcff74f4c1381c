#include "net/server/masked_updates.h"

#include "base/text.h"
#include "federation/algorithm.h"
#include "federation/screening.h"
#include "federation/secure/choice.h"

namespace covey::net {
namespace {

// Each part's place in the sum, and its unit.
void for_each_part(const SiteRequest& request, const SiteSum& sum,
                   const std::function<void(const TensorInfo&, std::optional<int> side,
                                            std::span<const int32_t>, double bound)>& take) {
  std::span<const int32_t> rest = sum.parts;
  auto bound = sum.sizes.bounds.begin();
  for (int side = -1; side < request.side_sums; ++side) {
    for (const TensorInfo& tensor : request.tensors) {
      const int64_t count = element_count(tensor.shape);
      take(tensor, side >= 0 ? std::optional(side) : std::nullopt, rest.first(count), *bound++);
      rest = rest.subspan(count);
    }
  }
}

// No site's own check holds a site that lies, so the sum must keep to what the sites said of their sizes.
void require_plausible(const Job& job, const SiteRequest& request, const SiteSum& sum,
                       const CohortTotals& totals, HostModel& model) {
  const auto sites = static_cast<double>(std::ranges::count(sum.reports, "", &ClientReport::fault));
  double squares = 0;
  for_each_part(request, sum,
                [&](const TensorInfo& tensor, std::optional<int> side, std::span<const int32_t> multiples,
                    double bound) {
                  const MultiplesSize size = size_of(multiples);
                  const double unit = unit_for(bound);
                  // Each site may round up by half a unit.
                  if (!(size.peak <= bound / unit + sites))
                    throw implausible_sum(
                        request.task,
                        fmt::format("{} has changed by more than the sites said", in_quotes(tensor.name)));
                  if (!side) squares += size.squares * unit * unit;
                });
  if (job.privacy) return;
  if (totals.factor <= 0) throw implausible_sum(request.task, "the updates have no weight");
  // The mean is no further out than the furthest of its sites. The medians are rough, to a factor of two.
  const UpdateSize mean{static_cast<double>(totals.examples) / sites, std::sqrt(squares) / totals.factor};
  const double most_steps =
      std::max(1.0, static_cast<double>(totals.examples) / std::max(sum.sizes.examples, 1.0));
  const std::string sign =
      suspect_sign(job.server, mean, {2 * sum.sizes.examples, 2 * sum.sizes.norm * std::sqrt(most_steps)},
                   [&] { return norm_of(model.fetch_weights()); });
  if (!sign.empty())
    throw implausible_sum(request.task,
                          "its mean is past the limits of server.screen, though no site says that it is");
}

}  // namespace

MaskedUpdates sum_masked_updates(const Job& job, const RoundRequest& round, SiteRequest request,
                                 MaskedSummer& summer, HostModel& model) {
  // Only a private round, whose cohort is drawn by chance, can be so small.
  if (std::ssize(request.sites) < kFewestMasked) return {{}, {.why_void = "too few sites were drawn"}};
  request.round = &round;
  request.tensors = model.summed_tensors();
  request.side_sums = make_algorithm(job)->traits().side_sums;
  for (const std::string& name : model.counters()) request.statistics.insert(name);
  for (const ChangingTensor& tensor : model.changing_tensors()) {
    if (tensor.is_statistic) request.statistics.insert(tensor.name);
  }
  const SiteSum sum = summer.sum(request);
  if (!sum.why_none.empty()) return {sum.reports, {.why_void = sum.why_none}};
  const CohortTotals totals = totals_in(sum.summands);
  require_plausible(job, request, sum, totals, model);
  for_each_part(request, sum,
                [&](const TensorInfo& tensor, std::optional<int> side, std::span<const int32_t> multiples,
                    double bound) { model.add_multiples(tensor.name, side, multiples, unit_for(bound)); });
  return {sum.reports, totals};
}

}  // namespace covey::net
