// What one client's training examples say of each input column, in a form that adds up over clients. The
// columns of images are their channels.
#pragma once

#include "app/read_splits.h"
#include "federation/secure/summands.h"

namespace covey {

// The lists of the summands, each with so many numbers for each column.
constexpr const char* kExampleCount = "examples";  // one in all
constexpr const char* kClassCounts = "classes";    // one for each class
constexpr const char* kMoments = "moments";        // the values, the gaps, their sum and their squares' sum
constexpr int kMomentsInColumn = 4;
constexpr const char* kMagnitudes = "magnitudes";  // a client's shares of a coarse scale, to compare units by
constexpr int kMagnitudeBins = 256;
constexpr const char* kHistograms = "histograms";  // its bins, and then the gaps
constexpr int kHistogramBins = 10;
constexpr const char* kRanges = "ranges";  // where the bins start and end. The outer two take all beyond.

// More would not fit in a message.
constexpr int kMostDescribedColumns = 10000;
constexpr int kMostComparedColumns = 1000;

int magnitude_bin(float value);

struct ColumnMoments {
  double values = 0;
  double gaps = 0;
  double sum = 0;
  double squares = 0;

  static ColumnMoments in(const Summands& summands, int column);
  double mean() const { return values > 0 ? sum / values : 0; }
  double deviation() const;
};

// A category's column is one for each of its values. Without `features`, they are numbered.
std::vector<std::string> input_names(const std::vector<std::string>& features, const Categories& categories,
                                     const Shape& shape);

class ClientColumns {
 public:
  // Both must outlive it. A column with fewer than `min_examples` values is left out of all but its gaps.
  ClientColumns(const Dataset& dataset, const std::optional<Reading>& reading, int client, int min_examples);

  int count() const { return static_cast<int>(columns_.size()); }
  const std::string& name(int column) const { return names_[column]; }

  Summands moments() const;

  // Over the `kRanges` of `asked`.
  Summands histograms(const Summands& asked) const;

  // A value such as 9999, far from all the column's others.
  std::optional<float> missing_code(int column) const;

  // What is odd in its values, and may yet be right. Empty if nothing is.
  std::string doubt(int column) const;

  bool has_only_one_and_two(int column) const {
    return columns_[column].low == 1 && columns_[column].high == 2;
  }

  // Empty if the column has too few values that are not 0.
  std::vector<uint32_t> magnitudes(int column) const;

 private:
  struct Column {
    int64_t values = 0;
    int64_t gaps = 0;
    double origin = 0;  // the first value, so that a large mean does not swamp a small deviation
    double sum = 0;
    double squares = 0;
    float low = INFINITY;  // of those that are no code
    float high = -INFINITY;
    std::optional<float> code = {};  // the largest
    float low_above_minus_one = INFINITY;
    std::vector<uint32_t> magnitudes = {};
  };

  // With a NaN for a gap.
  template <class Take>
  void for_each_value(Take take) const;
  bool is_told(const Column& column) const { return column.values >= min_examples_; }

  const Dataset& dataset_;
  const std::optional<Reading>& reading_;
  std::span<const int32_t> examples_;
  int min_examples_;
  std::vector<std::string> names_;
  std::vector<int> feature_of_;  // for each column, if the table has gaps
  std::vector<Column> columns_;
};

}  // namespace covey
