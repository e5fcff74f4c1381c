// tests/cli/test_ops.py checks the stored models against PyTorch. This checks that they leave no op out.
#include <gtest/gtest.h>

#include <set>

#include "model/import/torch/import.h"
#include "model/ops.h"

namespace covey::testing {
namespace {

TEST(OpTable, HasAStoredModelForEveryOp) {
  // Added by the jobs of "augmented" and "segmentation", or only where Python exports: see
  // test_library_models.py.
  std::set<std::string_view> used{"all_examples", "by_mode", "crop", "label_loss", "sum_examples"};
  for (const auto& file : std::filesystem::directory_iterator(COVEY_STORED_MODELS)) {
    if (file.path().extension() != ".pt2") continue;
    const torch::Exported exported = torch::read_pt2(file, file.path());
    const Shape batch = exported.facts.at(exported.inputs.at(0)).shape;
    Graph graph({element_count(batch) / batch[0]});
    const Bindings bindings{[&](const std::string& /*name*/, const Shape& shape, bool /*as_integers*/) {
      return fetch(graph, 0, shape);
    }};
    graph.finish(torch::add_exported(graph, exported, Loss::SquaredError, bindings).output,
                 Loss::SquaredError);
    for (const auto& op : graph.ops()) used.insert(op->kind);
  }
  EXPECT_EQ(used, std::set(kOpKinds.begin(), kOpKinds.end()));
}

}  // namespace
}  // namespace covey::testing
