// What a worker of `engine: torch` is told, as JSON. python/covey_torch reads it.
#pragma once

#include <nlohmann/json.hpp>

#include "base/descriptor.h"
#include "data/dataset.h"
#include "engine/local_work.h"
#include "federation/client_rule.h"
#include "federation/trainer.h"

namespace covey::eager {

// One split, in files that the workers map.
class SharedExamples {
 public:
  SharedExamples(const Job& job, const Dataset& dataset, const Examples& examples);

  // Where the file is, and how its values become the model's inputs.
  const nlohmann::json& description() const { return description_; }

 private:
  LargeArray<float> mapped_targets_;
  Descriptor file_ = memory_file("covey-examples");
  nlohmann::json description_;
};

// A client's steps: the examples of each, and how they are cropped, as the native engine draws them.
nlohmann::json training_batches(const Job& job, const Dataset& dataset, const LocalWork& work,
                                std::span<const int32_t> examples, RandomKey key);
nlohmann::json scored_batches(const Job& job, const Dataset& dataset, std::span<const int32_t> examples);

// With the coefficients that one client has.
nlohmann::json describe_rule(const ClientRule& rule, const ClientFacts& facts);
nlohmann::json describe_stored(const StoredTensors& stored);
nlohmann::json describe_optimizer(const RoundRequest& request);

}  // namespace covey::eager
