#include "data/targets.h"

#include <gmock/gmock.h>

#include "app/load_data.h"
#include "job/job_keys.h"
#include "job/section.h"
#include "support/scratch_folder.h"

namespace covey {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

// `data` is a job's section of that name, and may refer to the table as a.csv.
Dataset load(const std::string& loss, const std::string& data, const std::string& table = "",
             const std::string& other_keys = "") {
  const testing::ScratchFolder folder;
  folder.write("a.csv", table);
  const Document job = read_document(folder.write("job.yaml", "data: " + data + "\n" + other_keys));
  Document resolved;
  return load_data(parse_data(Section(job, resolved, job_keys()), folder.path(), loss), 0);
}

template <class... Arguments>
std::string refusal(Arguments... arguments) {
  try {
    load(arguments...);
  } catch (const Error& error) {
    return error.what();
  }
  return "accepted";
}

TEST(Targets, TwoClassesGiveOneProbability) {
  for (const char* table : {"x,client,y\n1,u,yes\n2,u,no\n", "x,client,y\n1,u,1\n2,u,0\n"}) {
    const Dataset dataset = load("binary_cross_entropy", "{train: a.csv, test: a.csv}", table);
    EXPECT_EQ(std::pair(dataset.classes, dataset.target_width), std::pair(2, 1));
    EXPECT_THAT(dataset.test.targets, ElementsAre(1, 0));
    EXPECT_THAT(dataset.test.labels, ElementsAre(1, 0));
  }
}

TEST(Targets, SeveralColumnsAreKeptInTheStatedOrder) {
  for (const char* loss : {"binary_cross_entropy", "mse"}) {
    const Dataset dataset =
        load(loss, "{train: {path: a.csv, label: [q, p]}}", "x,client,p,q\n1,u,1,0.25\n2,u,0,1\n");
    EXPECT_EQ(std::pair(dataset.classes, dataset.target_width), std::pair(0, 2));
    EXPECT_THAT(dataset.train.targets, ElementsAre(0.25, 1, 1, 0));
    EXPECT_THAT(dataset.train.labels, ElementsAre(0, 0));
  }
}

TEST(Targets, ChangeTheFingerprint) {
  EXPECT_NE(load("mse", "{train: a.csv}", "x,client,y\n1,u,-2.5\n").fingerprint(),
            load("mse", "{train: a.csv}", "x,client,y\n1,u,7\n").fingerprint());
}

TEST(Targets, ThatDoNotFitTheLossAreRefused) {
  EXPECT_THAT(refusal("binary_cross_entropy", "{train: a.csv}", "x,y\n1,0\n2,2\n"),
              HasSubstr("a.csv:3, expected 0 to 1"));
  EXPECT_THAT(refusal("binary_cross_entropy", "{train: a.csv}", "x,y\n1,a\n2,b\n3,c\n"),
              HasSubstr("3 distinct labels"));
  EXPECT_THAT(refusal("mse", "{train: a.csv}", "x,y\n1,a\n"), HasSubstr("needs numbers"));
  EXPECT_THAT(refusal("mse", "{train: a.csv}", "x,y\n1,1e39\n"), HasSubstr("fits float32"));
  EXPECT_THAT(refusal("mse", "{train: a.csv, classes: 2}"), HasSubstr("no meaning for loss 'mse'"));
  EXPECT_THAT(refusal("mse", "{train: a.csv, partition: {kind: shards}}", "x,y\n1,2\n"),
              HasSubstr("deals examples by class"));
}

TEST(Targets, OfSyntheticDataFollowItsClasses) {
  const std::string data = "{synthetic: {shape: [2], classes: 3, clients: 2, examples: 9}}";
  const std::vector<int32_t> labels = load("cross_entropy", data).train.labels;
  const Dataset quantity = load("mse", data);
  const Dataset one_hot = load("binary_cross_entropy", data);
  ASSERT_EQ(std::pair(quantity.outputs(), one_hot.outputs()), std::pair(1, 3));
  for (size_t example = 0; example < labels.size(); ++example) {
    EXPECT_EQ(quantity.train.targets[example], labels[example] / 2.0);
    EXPECT_EQ(one_hot.train.targets[3 * example + labels[example]], 1);
  }
  EXPECT_EQ(std::ranges::count(one_hot.train.targets, 1), 18);
  EXPECT_EQ(load("binary_cross_entropy", "{synthetic: {shape: [2]}}").outputs(), 1);
}

TEST(Inputs, TokenIdsAreExact) {
  const Dataset dataset = load("cross_entropy", "{train: a.csv}", "a,b,client,y\n255,16777215,u,0\n");
  ASSERT_FALSE(dataset.train.is_uint8);
  const auto* values = reinterpret_cast<const float*>(dataset.train.values.data());
  EXPECT_EQ(std::pair(values[0], values[1]), std::pair(255.0F, 16777215.0F));
}

TEST(Inputs, MayNotBeLearntFromUnderPrivacy) {
  const auto under_privacy = [](const std::string& key) {
    return refusal("cross_entropy", "{train: a.csv, " + key + "}", "x,client,y\n1,u,0\n",
                   "privacy: {clip: 1}");
  };
  for (const char* key : {"standardize: features", "missing: mean", "missing: median"}) {
    EXPECT_THAT(under_privacy(key), HasSubstr("voids the guarantee"));
  }
  for (const char* key : {"mean: [3]", "missing: drop", "missing: 0"}) {
    EXPECT_EQ(under_privacy(key), "accepted");
  }
}

}  // namespace
}  // namespace covey
