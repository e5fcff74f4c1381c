#include <algorithm>
#include <numeric>

#include "federation/aggregate/rules.h"

namespace covey {
namespace {

// Of differences and in doubles, since the expanded form cancels.
double squared_distance(const float* one, const float* other, int64_t count) {
  constexpr int kTotals = 8;
  double totals[kTotals] = {};
  for (int64_t first = 0; first < count; first += kTotals) {
    for (int lane = 0; lane < std::min<int64_t>(kTotals, count - first); ++lane) {
      const double gap = double{one[first + lane]} - other[first + lane];
      totals[lane] += gap * gap;
    }
  }
  return std::accumulate(std::begin(totals), std::end(totals), 0.0);
}

}  // namespace

std::vector<float> krum(const UpdateTable& table, int faulty, int kept, int threads) {
  const int rows = table.rows();
  std::vector distances(rows, std::vector<double>(rows));
#pragma omp parallel for num_threads(threads) schedule(dynamic)
  for (int row = 0; row < rows; ++row) {
    for (int other = 0; other < row; ++other)
      distances[row][other] = distances[other][row] =
          squared_distance(table.row(row), table.row(other), table.columns());
  }
  // Each row's first distance is that to itself.
  const int counted = rows - faulty - 1;
  std::vector<double> scores;
  for (std::vector<double>& own : distances) {
    std::ranges::sort(own);
    scores.push_back(std::accumulate(own.begin(), own.begin() + counted, 0.0));
  }
  std::vector<int> order(rows);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](int row) { return scores[row]; });
  order.resize(kept);

  double total = 0;
  for (const int row : order) total += table.weights()[row];
  std::vector<float> mean(table.columns());
  for (const int row : order) {
    const auto share = static_cast<float>(table.weights()[row] / total);
    for (int64_t column = 0; column < table.columns(); ++column)
      mean[column] += share * table.row(row)[column];
  }
  return mean;
}

}  // namespace covey
