// Counts and metrics as named lists of numbers, which add up over sites place by place.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "federation/trainer.h"

namespace covey {

struct Summands {
  std::map<std::string, std::vector<double>> reals = {};
  std::map<std::string, std::vector<uint32_t>> counts = {};  // an eighth of the size, for long lists

  // Of the list's first place, or 0.
  double real(const std::string& name) const;

  bool is_empty() const { return reals.empty() && counts.empty(); }

  // A list of another length than the first of its name is left out.
  Summands& operator+=(const Summands& other);
};

// Which of the predictions' parts are there depends on `wanted` alone, and never on the examples.
void put_tallies(const std::string& prefix, const Tallies& tallies, const EvaluateSpec& wanted,
                 Summands& out);
Tallies tallies_in(const Summands& sum, const std::string& prefix);

// Of a report that the reply stages have seen.
void put_totals(const ClientReport& report, Summands& out);
void put_addend(const std::string& name, double value, Summands& out);
CohortTotals totals_in(const Summands& sum);

// Whether counts are whole, and within what `sites` could have.
bool is_plausible(const Summands& sum, int sites);

}  // namespace covey
