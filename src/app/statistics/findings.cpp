#include "app/statistics/findings.h"

#include <cmath>
#include <numeric>

#include "base/text.h"

namespace covey {
namespace {

// Pounds for kilograms pass the first. Few populations differ by the second.
constexpr double kOddRatio = 2;
constexpr double kGraveRatio = 10;

// Of the others' values, about half lie among the middle half of a like client's.
constexpr double kLeastOverlap = 0.03;

int bin_at_share(const std::vector<double>& shares, double share) {
  double rest = share * std::accumulate(shares.begin(), shares.end(), 0.0);
  int bin = 0;
  for (; bin + 1 < std::ssize(shares) && shares[bin] <= rest; ++bin) rest -= shares[bin];
  return bin;
}

// How many times larger its values are than the others', if the two hardly meet.
std::optional<double> ratio_of_scales(const std::vector<uint32_t>& magnitudes,
                                      std::span<const uint32_t> pooled) {
  const std::vector<double> own(magnitudes.begin(), magnitudes.end());
  std::vector<double> others(own.size());
  for (size_t bin = 0; bin < own.size(); ++bin) others[bin] = std::max(0.0, pooled[bin] - own[bin]);
  const double total = std::accumulate(others.begin(), others.end(), 0.0);
  if (total == 0) return std::nullopt;
  const double near =
      std::accumulate(others.begin() + std::max(bin_at_share(own, 0.2) - 1, 0),
                      others.begin() + std::min(bin_at_share(own, 0.8) + 2, kMagnitudeBins), 0.0);
  if (near >= kLeastOverlap * total) return std::nullopt;
  return std::exp2((bin_at_share(own, 0.5) - bin_at_share(others, 0.5)) / 4.0);
}

// Beside zeros, which have no magnitude.
bool others_have_only_ones(const std::vector<uint32_t>& magnitudes, std::span<const uint32_t> pooled) {
  for (int bin = 0; bin < kMagnitudeBins; ++bin) {
    if ((pooled[bin] > magnitudes[bin]) != (bin == magnitude_bin(1))) return false;
  }
  return true;
}

}  // namespace

std::vector<net::Finding> find_oddities(const ClientColumns& own, const Summands& pooled) {
  const auto all = pooled.counts.find(kMagnitudes);
  const bool can_compare =
      all != pooled.counts.end() && std::ssize(all->second) == int64_t{kMagnitudeBins} * own.count();
  std::vector<net::Finding> findings;
  for (int column = 0; column < own.count(); ++column) {
    const std::string name = in_quotes(own.name(column));
    if (const std::optional<float> code = own.missing_code(column)) {
      findings.push_back(
          {fmt::format("its column {} has {}, far from its other values, which looks like a code for "
                       "a missing value",
                       name, *code),
           true});
      continue;
    }
    if (const std::string doubt = own.doubt(column); !doubt.empty())
      findings.push_back({fmt::format("its column {} {}", name, doubt), false});
    const std::vector<uint32_t> magnitudes = own.magnitudes(column);
    if (!can_compare || magnitudes.empty()) continue;
    const auto everyone = std::span(all->second).subspan(size_t{kMagnitudeBins} * column, kMagnitudeBins);
    if (own.has_only_one_and_two(column) && others_have_only_ones(magnitudes, everyone)) {
      findings.push_back(
          {fmt::format("its column {} has 1 and 2, where the others have 0 and 1", name), false});
      continue;
    }
    const double ratio = ratio_of_scales(magnitudes, everyone).value_or(1);
    const double times = std::max(ratio, 1 / ratio);
    if (times < kOddRatio) continue;
    const double rounding = std::pow(10, std::floor(std::log10(times)));
    findings.push_back(
        {fmt::format("its column {} is about {:g} times {} than the others', and may be in other units", name,
                     std::round(times / rounding) * rounding, ratio > 1 ? "larger" : "smaller"),
         times >= kGraveRatio});
  }
  return findings;
}

}  // namespace covey
