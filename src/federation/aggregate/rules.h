// Ways to combine updates that a minority of clients cannot drag far. Each needs at least one row, gives one
// value for each column, and gives the same bytes for any number of threads.
#pragma once

#include <vector>

#include "federation/aggregate/update_table.h"

namespace covey {

// In each column, the value with at most half the weight on either side. Between two such, their midpoint.
std::vector<float> median(const UpdateTable& table, int threads);

// How many of `rows` values a trimmed mean leaves out at each end.
int trimmed_count(double trim, int rows);

// In each column, the weighted mean of the values that are not left out.
std::vector<float> trimmed_mean(const UpdateTable& table, double trim, int threads);

// The point with the least weighted sum of distances to the rows.
std::vector<float> geometric_median(const UpdateTable& table, int threads);

// Blanchard et al., 2017: the weighted mean of the `kept` rows that are closest to their neighbours, when
// `faulty` + 1 of the others are not counted as such. The table has at least 2 `faulty` + 3 rows.
std::vector<float> krum(const UpdateTable& table, int faulty, int kept, int threads);

}  // namespace covey
