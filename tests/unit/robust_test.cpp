// The robust rules against their definitions.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/random.h"
#include "federation/aggregate/rules.h"
#include "support/errors.h"

namespace covey::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::FloatNear;
using ::testing::HasSubstr;
using Rows = std::vector<std::vector<float>>;

UpdateTable table_of(const Rows& rows, const std::vector<float>& weights) {
  const Shape shape{std::ssize(rows[0])};
  UpdateTable table({{"w", shape}}, static_cast<int>(rows.size()));
  for (size_t row = 0; row < rows.size(); ++row) {
    Tensors update;
    update.add("counter", {ElementType::Kind::Signed, 8}, {});
    std::ranges::copy(rows[row], update.add_floats("w", shape).begin());
    table.add(update, weights[row]);
  }
  return table;
}

UpdateTable random_table(int rows, int columns) {
  RandomStream random(seed_key(rows, "table"));
  Rows values(rows, std::vector<float>(columns));
  std::vector<float> weights;
  for (std::vector<float>& row : values) {
    // Few distinct values, so that there are ties.
    for (float& value : row) value = static_cast<float>(random.below(20)) - 10;
    weights.push_back(static_cast<float>(1 + random.below(4)));
  }
  return table_of(values, weights);
}

TEST(RobustRules, ColumnsAreRankedForAnyNumberOfRows) {
  for (const int rows : {1, 2, 3, 4, 5, 6, 7, 8, 9, 16, 17, 31, 100}) {
    const UpdateTable table = random_table(rows, 35);
    const std::vector<float> medians = median(table, 1);
    const std::vector<float> means = trimmed_mean(table, 0.29, 1);
    for (int column = 0; column < table.columns(); ++column) {
      std::vector<std::pair<double, int>> ranked;
      ranked.reserve(rows);
      for (int row = 0; row < rows; ++row) ranked.emplace_back(table.row(row)[column], table.weights()[row]);
      std::ranges::sort(ranked);
      // A whole weight counts as that many copies.
      const auto copies = [&](int cut) {
        std::vector<double> all;
        for (int row = cut; row < rows - cut; ++row) {
          all.insert(all.end(), ranked[row].second, ranked[row].first);
        }
        return all;
      };
      const std::vector<double> all = copies(0);
      EXPECT_EQ(medians[column], (all[(all.size() - 1) / 2] + all[all.size() / 2]) / 2) << rows;
      const std::vector<double> kept = copies(rows * 29 / 100);
      EXPECT_FLOAT_EQ(means[column], std::accumulate(kept.begin(), kept.end(), 0.0) / kept.size()) << rows;
    }
  }
}

TEST(RobustRules, TheGeometricMedianOfKnownFigures) {
  // A triangle's is its Fermat point. The search starts on a corner, and must leave it.
  const float fermat = (3 - std::sqrt(3.0F)) / 6;
  for (const float scale : {1e-20F, 1.0F, 1e30F}) {
    const auto near = FloatNear(fermat * scale, 1e-5F * scale);
    EXPECT_THAT(geometric_median(table_of({{0, 0}, {scale, 0}, {0, scale}}, {1, 1, 1}), 1),
                ElementsAre(near, near));
  }
  EXPECT_THAT(geometric_median(table_of({{0, 0}, {1, 0}, {4, 5}}, {1, 1, 3}), 1), ElementsAre(4, 5));
  EXPECT_THAT(geometric_median(table_of({{2, 3}}, {7}), 1), ElementsAre(2, 3));
  // However far away, an outlier pulls with its weight alone: the other two are then 30 degrees off the axis.
  EXPECT_THAT(geometric_median(table_of({{-1, 0}, {1, 0}, {0, 3e38F}}, {1, 1, 1}), 1),
              ElementsAre(FloatNear(0, 1e-5F), FloatNear(1 / std::sqrt(3.0F), 1e-5F)));
}

TEST(RobustRules, ThreadsDoNotChangeTheBytes) {
  const UpdateTable table = random_table(5, 4200);
  EXPECT_EQ(median(table, 3), median(table, 1));
  EXPECT_EQ(trimmed_mean(table, 0.2, 3), trimmed_mean(table, 0.2, 1));
  EXPECT_EQ(geometric_median(table, 3), geometric_median(table, 1));
}

TEST(RobustRules, ACohortThatCannotBeHeldIsRefused) {
  EXPECT_THAT(refusal([] { UpdateTable({{"w", {1'000'000'000}}}, 1'000'000); }), HasSubstr("lower cohort"));
}

}  // namespace
}  // namespace covey::testing
