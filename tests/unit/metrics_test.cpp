// What counts as accuracy under each loss, and how a score is kept and shown.
#include <gtest/gtest.h>

#include "record/reports.h"

namespace covey {
namespace {

// Of four examples with three outputs each.
Metrics metrics_under(const std::string& loss, double loss_sum, int correct) {
  return {loss_sum, correct, 4, loss == "mse" ? 0 : loss == "cross_entropy" ? 4 : 12};
}

TEST(Metrics, AccuracyIsOverThePredictionsThatTheLossJudges) {
  EXPECT_EQ(score_json({metrics_under("cross_entropy", 2, 3)}),
            R"({"loss":0.5,"accuracy":0.75,"examples":4})");
  EXPECT_EQ(score_json({metrics_under("binary_cross_entropy", 2, 3)}),
            R"({"loss":0.5,"accuracy":0.25,"examples":4})");
  EXPECT_EQ(score_json({metrics_under("mse", 2, 0)}), R"({"loss":0.5,"examples":4})");
}

TEST(Metrics, ASpreadOfLossesSurvivesACheckpoint) {
  const EvaluateSpec wanted;
  ScoreSheet sheet(wanted);
  for (const Metrics& client : {metrics_under("mse", 24, 0), Metrics(), metrics_under("mse", 4, 0)})
    sheet.add({client}, "client");
  Checkpoint checkpoint;
  Score& score = checkpoint.progress.test.emplace();
  score += {28, 0, 8, 0};
  score.spread = sheet.score().value().spread;
  EXPECT_EQ(score_json(decode_checkpoint(encode_checkpoint(checkpoint).joined(), "").progress.test.value()),
            R"({"loss":3.5,"examples":8,"spread":{"of":"loss","clients":2,"mean":3.5,"std":2.5,"min":1.0,)"
            R"("p10":1.5,"median":3.5,"max":6.0}})");
}

}  // namespace
}  // namespace covey
