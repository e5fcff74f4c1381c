// The rules that rank each column's values.
#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include "federation/aggregate/rules.h"

namespace covey {
namespace {

constexpr int kBlockColumns = 32;
constexpr int kBlocksPerShare = 64;

// One row of a block of columns. Sorting parts the row, so each value carries its weight.
struct Strip {
  float values[kBlockColumns];
  float weights[kBlockColumns];
};

// Equal values are ordered by weight, so that the order of the rows cannot matter.
void order(Strip& low, Strip& high) {
#pragma omp simd
  for (int column = 0; column < kBlockColumns; ++column) {
    const float a = low.values[column];
    const float b = high.values[column];
    const float a_weight = low.weights[column];
    const float b_weight = high.weights[column];
    const float if_equal = b_weight < a_weight ? b_weight : a_weight;
    const float unless_less = a < b ? a_weight : if_equal;
    const float low_weight = b < a ? b_weight : unless_less;
    low.values[column] = b < a ? b : a;
    high.values[column] = a < b ? b : a;
    low.weights[column] = low_weight;
    // The other weight, without a branch.
    high.weights[column] =
        std::bit_cast<float>(std::bit_cast<uint32_t>(a_weight) ^ std::bit_cast<uint32_t>(b_weight) ^
                             std::bit_cast<uint32_t>(low_weight));
  }
}

// Batcher's merge exchange. Which pairs it compares does not depend on the values, so one pass of vector
// instructions sorts many columns.
void sort_columns(std::span<Strip> strips) {
  const size_t top = std::bit_ceil(strips.size()) / 2;
  for (size_t bit = top; bit > 0; bit /= 2) {
    const auto exchange = [&](size_t distance, size_t wanted) {
      for (size_t row = 0; row + distance < strips.size(); ++row) {
        if ((row & bit) == wanted) order(strips[row], strips[row + distance]);
      }
    };
    exchange(bit, 0);
    for (size_t reach = top; reach > bit; reach /= 2) exchange(reach - bit, bit);
  }
}

// `pick` is given a sorted block and a column of it.
template <class Pick>
std::vector<float> from_sorted_columns(const UpdateTable& table, int threads, Pick pick) {
  std::vector<float> result(table.columns());
  const int64_t blocks = ceil_div(table.columns(), kBlockColumns);
  if (blocks <= kBlocksPerShare) threads = 1;
#pragma omp parallel num_threads(threads)
  {
    std::vector<Strip> strips(table.rows());
#pragma omp for schedule(dynamic, kBlocksPerShare)
    for (int64_t block = 0; block < blocks; ++block) {
      const int64_t first = block * kBlockColumns;
      const auto width = static_cast<int>(std::min<int64_t>(kBlockColumns, table.columns() - first));
      for (int row = 0; row < table.rows(); ++row) {
        std::copy_n(table.row(row) + first, width, strips[row].values);
        std::fill_n(strips[row].weights, kBlockColumns, table.weights()[row]);
      }
      sort_columns(strips);
      for (int column = 0; column < width; ++column) {
        result[first + column] = static_cast<float>(pick(strips, column));
      }
    }
  }
  return result;
}

}  // namespace

std::vector<float> median(const UpdateTable& table, int threads) {
  const double half = std::accumulate(table.weights().begin(), table.weights().end(), 0.0) / 2;
  return from_sorted_columns(table, threads, [&](std::span<const Strip> sorted, int column) {
    size_t row = 0;
    double reached = sorted[0].weights[column];
    while (reached < half) reached += sorted[++row].weights[column];
    const double value = sorted[row].values[column];
    return reached == half ? (value + sorted[row + 1].values[column]) / 2 : value;
  });
}

int trimmed_count(double trim, int rows) {
  // 0.29 x 100 must be 29, though in binary it falls short.
  return std::min(static_cast<int>(trim * rows + 1e-9), (rows - 1) / 2);
}

std::vector<float> trimmed_mean(const UpdateTable& table, double trim, int threads) {
  const size_t cut = trimmed_count(trim, table.rows());
  return from_sorted_columns(table, threads, [&](std::span<const Strip> sorted, int column) {
    double sum = 0;
    double weight = 0;
    for (const Strip& strip : sorted.subspan(cut, sorted.size() - 2 * cut)) {
      sum += double{strip.weights[column]} * strip.values[column];
      weight += strip.weights[column];
    }
    return sum / weight;
  });
}

}  // namespace covey
