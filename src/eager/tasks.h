// What a worker of `engine: torch` is told, as JSON. python/covey_torch reads it.
#pragma once

#include <nlohmann/json.hpp>

#include "base/descriptor.h"
#include "data/dataset.h"
#include "engine/local_work.h"
#include "federation/trainer.h"

namespace covey::eager {

// One split, in a file in memory that the workers map.
class SharedExamples {
 public:
  SharedExamples(const Job& job, const Dataset& dataset, const Examples& examples);

  // Where the file is, and how its values become the model's inputs.
  const nlohmann::json& description() const { return description_; }

 private:
  Descriptor file_ = memory_file("covey-examples");
  nlohmann::json description_;
};

// A client's steps: the examples of each, and how they are cropped, as the native engine draws them.
nlohmann::json training_batches(const Job& job, const Dataset& dataset, const LocalWork& work,
                                const ClientTask& task);

// Test examples that are scored together.
struct TestBatch {
  int client = 0;  // 0 unless the test data names them
  std::vector<int32_t> rows;
};

std::vector<TestBatch> test_batches(const Dataset& dataset, int batch);
nlohmann::json describe_batches(const Job& job, const Dataset& dataset, std::span<const TestBatch> batches);

nlohmann::json describe_optimizer(const RoundRequest& request);

}  // namespace covey::eager
