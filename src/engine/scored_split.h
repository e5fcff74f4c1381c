// Whose model scores which examples, whichever engine does it.
#pragma once

#include "engine/evaluator.h"

namespace covey {

// How a run's clients come to have models of their own.
struct OwnModels {
  bool exist = false;
  bool global_is_whole = true;  // it has no personal tensors

  OwnModels() = default;
  OwnModels(const std::vector<Parameter>& parameters, const ClientRule& rule, const EvaluateSpec& wanted);
};

class ScoredSplit {
 public:
  static constexpr int kGlobal = -1;

  // A test client has the model of the training client of its name. If the data names none of those and the
  // global model is not whole, the examples are dealt to the clients in turn. The references must outlive the
  // result.
  static ScoredSplit of_test(const Dataset& dataset, const Clients& training, const OwnModels& own);

  // `held` has a client for each that trains.
  static ScoredSplit of_validation(const Clients& held, const OwnModels& own);

  // The groups point into it, so it is not copied.
  ScoredSplit(ScoredSplit&&) = default;
  ScoredSplit& operator=(ScoredSplit&&) = default;

  const std::vector<ExampleGroup>& groups() const { return groups_; }
  int largest_group() const;

  // For each group, its training client or kGlobal. Empty if the global model scores all.
  const std::vector<int>& owners() const { return owners_; }

  // From each group's tallies.
  std::optional<Score> score(const EvaluateSpec& wanted, std::span<const Tallies> tallies) const;

 private:
  ScoredSplit() = default;

  std::vector<std::string> names_;  // of the groups, if they are clients
  std::vector<int32_t> examples_;
  std::vector<ExampleGroup> groups_;
  std::vector<int> owners_;
};

}  // namespace covey
