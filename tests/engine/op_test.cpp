// The products and the ops that fuse with them, on every back end and tile shape: values against float64
// loops, gradients against their central differences. Shapes are awkward on purpose, and the clients are of
// different sizes.
#include <algorithm>
#include <numeric>

#include "support/trial.h"

namespace covey::testing {
namespace {

struct OpCase {
  std::string_view op;
  std::string name;
  Shape input;
  std::vector<Layer> layers;
  std::vector<int> sizes = {3, 1, 2};
};

// Most cases put a layer with weights before the op, so that the op's input gradient is checked through it.
std::vector<OpCase> plain_cases() {
  const auto conv = conv_layer;
  const auto dense = linear_layer;
  return {
      {"linear", "one feature", {1}, {dense("a", 1)}},
      {"linear", "odd sizes", {37}, {dense("a", 67), dense("b", 13)}},
      {"linear", "whole vectors", {64}, {dense("a", 128), dense("b", 32)}},
      {"linear", "long sums", {1031}, {dense("a", 5), dense("b", 524)}},
      {"linear", "more rows than a tile", {6}, {dense("a", 20), dense("b", 9)}, {131, 33, 1}},
      {"conv", "one channel", {1, 9, 7}, {conv("a", {5, 5, 5, 2, 2}), conv("b", {3, 3, 3})}},
      {"conv", "channels in fours", {4, 6, 5}, {conv("a", {8, 3, 3, 1, 1}), conv("b", {36, 3, 3, 1, 1})}},
      {"conv", "uneven kernel and padding", {3, 5, 8}, {conv("a", {7, 1, 1}), conv("b", {6, 2, 4, 3, 1})}},
      {"conv", "kernel as large as the image", {2, 3, 3}, {conv("a", {4, 1, 1}), conv("b", {67, 3, 3})}},
      {"conv",
       "kernel larger than the image",
       {2, 1, 2},
       {conv("a", {12, 1, 1}), conv("b", {4, 5, 5, 2, 2})}},
      {"conv",
       "more pixels than a tile",
       {1, 15, 14},
       {conv("a", {4, 3, 3, 1, 1}), conv("b", {2, 3, 3, 1, 1})}},
      {"conv", "an image of one pixel", {3, 1, 1}, {conv("a", {8, 3, 3, 1, 1}), conv("b", {5, 5, 3, 2, 1})}},
      {"conv", "a long bias sum", {1, 17, 16}, {conv("a", {3, 1, 1})}},
      {"max_pool", "rows and columns left over", {2, 7, 5}, {conv("a", {3, 1, 1}), pool_layer(2)}},
      {"max_pool", "whole vectors and a tail", {2, 6, 7}, {conv("a", {20, 1, 1}), pool_layer(3)}},
      {"max_pool",
       "after two convolutions",
       {2, 5, 6},
       {conv("a", {3, 1, 1}), conv("b", {6, 3, 2, 1, 0}), pool_layer(2)}},
      {"max_pool",
       "of long patches and many filters",
       {1, 4, 4},
       {conv("a", {32, 1, 1}), conv("b", {68, 3, 3, 1, 1}), pool_layer(4)},
       {2, 1}},
      {"max_pool",
       "over more pixels than a tile",
       {1, 16, 15},
       {conv("a", {2, 1, 1}), conv("b", {4, 2, 2, 2, 2}), pool_layer(2)},
       {2, 1}},
      {"max_pool", "on the input", {4, 4, 4}, {pool_layer(2)}},
      {"relu", "folded into products", {9}, {dense("a", 21), relu_layer(), dense("b", 16), relu_layer()}},
      {"relu", "folded into a pool", {2, 5, 4}, {conv("a", {8, 2, 2, 1, 1}), relu_layer(), pool_layer(2)}},
      {"relu",
       "folded into a pool, then dropout",
       {2, 4, 6},
       {conv("a", {8, 1, 1}), relu_layer(), conv("b", {12, 3, 3, 1, 1}), relu_layer(), pool_layer(2),
        dropout_layer(0.3F)}},
      {"relu",
       "after a pool",
       {2, 4, 4},
       {conv("a", {3, 1, 1}), pool_layer(2), relu_layer(), dropout_layer(0.2F)}},
      {"relu", "twice, and on the input", {7}, {relu_layer(), dense("a", 9), relu_layer(), relu_layer()}},
      {"dropout", "odd width", {5}, {dense("a", 301), dropout_layer(0.5F)}},
      {"dropout",
       "two on an image",
       {3, 3, 4},
       {dropout_layer(0.1F), conv("a", {4, 1, 1}), dropout_layer(0.25F)}},
      {"view",
       "channels last become first",
       {3, 2, 5},
       {conv("a", {5, 1, 2}), flatten_layer(), relu_layer()}},
      {"view", "on the input", {3, 4, 2}, {flatten_layer()}},
  };
}

// A pool after each kind of convolution that can take it in.
std::vector<OpCase> fused_pool_cases() {
  const auto conv = conv_layer;
  const auto sliding = [](const char* name, int outputs, const Sliding& down, const Sliding& across) {
    return sliding_conv_layer(name, outputs, down, across);
  };
  return {
      {"max_pool",
       "after a conv1d",
       {2, 1, 11},
       {conv("a", {3, 1, 1}), conv("b", {5, 1, 3, 0, 1}), pool_layer(1, 2)}},
      {"max_pool",
       "after a first conv1d, dilated and strided",
       {3, 1, 19},
       {sliding("a", 8, {}, {3, 2, 2, 2}), relu_layer(), pool_layer(1, 4)}},
      {"max_pool",
       "after dilation",
       {2, 7, 6},
       {conv("a", {4, 1, 1}), sliding("b", 6, {3, 1, 1, 2}, {2, 2, 1, 3}), pool_layer(2)}},
      {"max_pool",
       "after dilation of a slab",
       {1, 4, 5},
       {conv("a", {32, 1, 1}), sliding("b", 4, {2, 1, 1, 2}, {2, 1, 1, 3}), pool_layer(2)},
       {2, 1}},
      {"max_pool",
       "after trimmed taps",
       {2, 1, 6},
       {conv("a", {4, 1, 1}), conv("b", {4, 3, 3, 1, 1}), pool_layer(1, 2)}},
      {"max_pool",
       "of several images",
       {6, 5, 4},
       {reshape_layer({3, 2, 5, 4}), sliding("a", 4, {}, {}), sliding("b", 5, {3, 1}, {2, 1}),
        pool_layer(2)}},
      {"max_pool",
       "of several images, after a first layer",
       {4, 3, 5},
       {reshape_layer({2, 2, 3, 5}), sliding("a", 8, {2}, {3, 1}), relu_layer(), pool_layer(2)}},
  };
}

// Each group is a product of its own, so these keep their pool, and only the bias reads the pooled gradient.
std::vector<OpCase> grouped_pool_cases() {
  const auto conv = conv_layer;
  return {
      {"max_pool",
       "after groups",
       {2, 4, 5},
       {conv("a", {4, 1, 1}), conv("b", {6, 3, 3, 1, 1, 1, 2}), pool_layer(2)}},
      {"max_pool",
       "after a first layer in groups",
       {4, 4, 4},
       {conv("a", {8, 1, 1, 0, 0, 1, 2}), relu_layer(), pool_layer(2)}},
      {"max_pool",
       "after a filter for each channel",
       {4, 4, 4},
       {conv("a", {4, 3, 3, 1, 1, 1, 4}), pool_layer(2)}},
  };
}

std::vector<OpCase> op_cases() {
  std::vector<OpCase> cases;
  for (const auto& some : {plain_cases(), fused_pool_cases(), grouped_pool_cases()}) {
    cases.insert(cases.end(), some.begin(), some.end());
  }
  return cases;
}

// With as many classes as examples, a batch's gradients could cancel to nothing but rounding.
Trial trial_of(OpCase test, int classes = 5) {
  test.layers.push_back(flatten_layer());
  test.layers.push_back(linear_layer("head", classes));
  return {{test.input, test.layers}, test.sizes};
}

// Evenly spread, with both ends.
std::vector<size_t> sampled_positions(size_t size) {
  const size_t count = std::min<size_t>(size, 24);
  std::vector<size_t> positions;
  for (size_t i = 0; i < count; ++i) positions.push_back(count == 1 ? 0 : i * (size - 1) / (count - 1));
  return positions;
}

class OpTest : public BackendTest {
 protected:
  // One step at a rate of 1 on all of a client's examples makes its update minus its gradient.
  void check_gradients(const Trial& trial, bool factor_dense) {
    const LocalSpec local{.batch = 1000, .shuffle = false, .lr = 1};
    const auto clients =
        trial.train(*trial.trainer(*device, {.local = local, .factor_dense = factor_dense}), local);
    Weights weights = to_weights(trial.start);
    for (int client = 0; client < std::ssize(clients); ++client) {
      const int rows = trial.dataset.clients.size(client);
      ASSERT_EQ(clients[client].report.fault, "");
      EXPECT_NEAR(clients[client].report.train.loss() / trial.reference_loss(client, 0, rows, 0, weights), 1,
                  tolerance());
      for (auto& [name, values] : weights) {
        const std::vector<double>& update = clients[client].update.at(name);
        std::vector<double> found;
        std::vector<double> expected;
        for (const size_t position : sampled_positions(values.size())) {
          found.push_back(-update[position]);
          expected.push_back(trial.reference_gradient(client, 0, rows, 0, weights, values[position]));
        }
        // The slope along the whole update covers the positions that were not sampled.
        found.push_back(-std::sqrt(std::inner_product(update.begin(), update.end(), update.begin(), 0.0)));
        expected.push_back(slope_along(trial, client, weights, name, update) / -found.back());
        EXPECT_LT(relative_error(found, expected), tolerance()) << name << " of client " << client;
      }
    }
  }

  void check_evaluation(const Trial& trial) {
    const Score found = score_weights(*device, trial.graph, trial.dataset, trial.start);
    Metrics expected;
    const Weights weights = to_weights(trial.start);
    for (int example = 0; example < trial.dataset.test.count(); ++example) {
      const std::vector<double> logits = trial.reference_logits(trial.dataset.test, example, weights, {});
      const int label = trial.dataset.test.labels[example];
      expected += {cross_entropy(logits, label),
                   std::ranges::max_element(logits) - logits.begin() == label ? 1 : 0, 1};
    }
    EXPECT_EQ(found.count, expected.count);
    EXPECT_EQ(found.correct, expected.correct);
    EXPECT_NEAR(found.loss() / expected.loss(), 1, tolerance());
  }

 private:
  static double slope_along(const Trial& trial, int client, const Weights& weights, const std::string& name,
                            const std::vector<double>& direction) {
    const auto loss_at = [&](double distance) {
      Weights moved = weights;
      for (size_t i = 0; i < direction.size(); ++i) moved[name][i] += distance * direction[i];
      return trial.reference_loss(client, 0, trial.dataset.clients.size(client), 0, moved);
    };
    return (loss_at(1e-7) - loss_at(-1e-7)) / 2e-7;
  }
};

TEST(OpCases, HaveTheOpThatTheyName) {
  for (const OpCase& test : op_cases()) {
    const Graph graph = Network{test.input, test.layers}.graph();
    EXPECT_TRUE(std::ranges::any_of(graph.ops(), [&](const auto& op) { return op->kind == test.op; }))
        << test.name;
  }
}

TEST(OpCases, FuseTheirPoolsUnlessInGroups) {
  const auto pools_left = [](const OpCase& test) {
    return std::ranges::count_if(plan_training(trial_of(test).graph, {{3}, 3}).step.instructions,
                                 [](const Instruction& op) { return std::holds_alternative<MaxPool>(op); });
  };
  for (const OpCase& test : fused_pool_cases()) EXPECT_EQ(pools_left(test), 0) << test.name;
  for (const OpCase& test : grouped_pool_cases()) EXPECT_EQ(pools_left(test), 1) << test.name;
}

TEST(RelativeError, NeverPassesANan) {
  EXPECT_EQ(relative_error({1, NAN}, {1, 2}), HUGE_VAL);
  EXPECT_EQ(relative_error({1, 2}, {1, NAN}), HUGE_VAL);
  EXPECT_EQ(relative_error({0}, {0}), HUGE_VAL);
}

TEST_P(OpTest, ValuesAndGradientsMatchTheReference) {
  for (const OpCase& test : op_cases()) {
    SCOPED_TRACE(std::string(test.op) + ": " + test.name);
    const Trial trial = trial_of(test);
    check_evaluation(trial);
    check_gradients(trial, false);
    if (test.op != "conv") check_gradients(trial, true);
  }
}

TEST_P(OpTest, CrossEntropyHandlesMoreClassesThanAWarp) {
  const Trial trial = trial_of({"", "", {4}, {}, {11, 1}}, 77);
  check_evaluation(trial);
  check_gradients(trial, false);
}

using LongEvaluationTest = OpTest;

TEST_P(LongEvaluationTest, CoversEveryExample) {
  // Enough for several waves, except in TF32, whose rounding would flip the nearest of so many choices.
  check_evaluation({{{3}, {linear_layer("head", 2)}}, {1}, GetParam().tf32 ? 301 : 140001});
}

TEST_P(OpTest, NoOpHidesANan) {
  for (const OpCase& test : op_cases()) {
    Trial trial = trial_of(test);
    const int example = trial.dataset.clients.examples(1)[0];
    // Four bytes of 0xff are a NaN.
    std::fill_n(&trial.dataset.train.values[example * trial.dataset.train.example_bytes], sizeof(float),
                std::byte{0xff});
    const auto clients = trial.train(*trial.trainer(*device, {}), {});
    EXPECT_EQ(clients[0].report.fault, "") << test.name;
    EXPECT_NE(clients[1].report.fault, "") << test.name;
  }
}

INSTANTIATE_TEST_SUITE_P(All, OpTest, ::testing::ValuesIn(all_backends()),
                         ::testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(Main, LongEvaluationTest, ::testing::ValuesIn(main_backends()),
                         ::testing::PrintToStringParamName());

}  // namespace
}  // namespace covey::testing
