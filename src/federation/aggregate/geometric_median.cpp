// Weiszfeld's iteration, smoothed as by Pillutla et al., "Robust Aggregation for Federated Learning".
#include <algorithm>
#include <cmath>
#include <numeric>

#include "federation/aggregate/rules.h"

namespace covey {
namespace {

constexpr int kMostIterations = 100;

// On the gradient of the weighted mean distance, whose norm is at most 1 at any scale.
constexpr double kTolerance = 1e-6;

// Distances count as at least this share of a typical one, so that none divides by zero.
constexpr double kSmoothing = 1e-6;
constexpr double kLeastDistance = 1e-60;

constexpr int64_t kPieceColumns = 2048;

double squared_distance(const float* row, const double* point, int64_t count) {
  double sum = 0;
#pragma omp simd reduction(+ : sum)
  for (int64_t i = 0; i < count; ++i) sum += (row[i] - point[i]) * (row[i] - point[i]);
  return sum;
}

class Estimate {
 public:
  Estimate(const UpdateTable& table, const std::vector<float>& start, int threads)
      : table_(table),
        pieces_(ceil_div(table.columns(), kPieceColumns)),
        threads_(pieces_ > 1 ? threads : 1),
        point_(start.begin(), start.end()) {}

  std::vector<float> point() const { return {point_.begin(), point_.end()}; }

  // To each row.
  std::vector<double> distances() const {
    std::vector<double> result(table_.rows());
#pragma omp parallel for num_threads(threads_) schedule(dynamic)
    for (int row = 0; row < table_.rows(); ++row) {
      result[row] = std::sqrt(squared_distance(table_.row(row), point_.data(), table_.columns()));
    }
    return result;
  }

  // Moves to the mean of the rows under `pulls`. Returns the norm of their joint pull before the move.
  double follow(const std::vector<double>& pulls) {
    const double total = std::accumulate(pulls.begin(), pulls.end(), 0.0);
    std::vector<double> squares(pieces_);
#pragma omp parallel for num_threads(threads_) schedule(dynamic)
    for (int64_t piece = 0; piece < pieces_; ++piece) {
      const int64_t first = piece * kPieceColumns;
      const int64_t count = std::min(kPieceColumns, table_.columns() - first);
      double* point = &point_[first];
      double force[kPieceColumns] = {};
      for (int row = 0; row < table_.rows(); ++row) {
        const float* values = table_.row(row) + first;
        const double pull = pulls[row];
#pragma omp simd
        for (int64_t i = 0; i < count; ++i) force[i] += pull * (values[i] - point[i]);
      }
      for (int64_t i = 0; i < count; ++i) point[i] += force[i] / total;
      squares[piece] = std::inner_product(force, force + count, force, 0.0);
    }
    return std::sqrt(std::accumulate(squares.begin(), squares.end(), 0.0));
  }

 private:
  const UpdateTable& table_;
  int64_t pieces_;
  int threads_;
  std::vector<double> point_;
};

// The least distance within which half the weight lies. Outliers cannot inflate it.
double typical_distance(const std::vector<double>& distances, std::span<const float> weights, double total) {
  std::vector<int> rows(distances.size());
  std::iota(rows.begin(), rows.end(), 0);
  std::ranges::sort(rows, {}, [&](int row) { return distances[row]; });
  auto row = rows.begin();
  double reached = weights[*row];
  while (reached < total / 2) reached += weights[*++row];
  return distances[*row];
}

}  // namespace

std::vector<float> geometric_median(const UpdateTable& table, int threads) {
  const std::span<const float> weights = table.weights();
  const double total_weight = std::accumulate(weights.begin(), weights.end(), 0.0);
  // From the mean, one huge update would take most of the iterations to get away from.
  Estimate estimate(table, median(table, threads), threads);
  for (int iteration = 0; iteration < kMostIterations; ++iteration) {
    const std::vector<double> distances = estimate.distances();
    const double typical = typical_distance(distances, weights, total_weight);
    // A point that holds half the weight is a median.
    if (typical < kLeastDistance) break;
    std::vector<double> pulls(distances.size());
    for (size_t row = 0; row < pulls.size(); ++row) {
      pulls[row] = weights[row] / std::max(distances[row], kSmoothing * typical);
    }
    if (estimate.follow(pulls) <= kTolerance * total_weight) break;
  }
  return estimate.point();
}

}  // namespace covey
