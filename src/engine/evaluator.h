// Scores the global weights on test data.
#pragma once

#include <optional>

#include "engine/workspace.h"

namespace covey {

// How many of an example's predictions count towards accuracy.
int judged_per_example(const Graph& graph);
Metrics metrics_of(const Slot& slot, int judged_per_example);

// Which of several engines this is, among those that divide the test data or a GPU.
struct Share {
  int index = 0;
  int count = 1;
};

// The test set is cut into pretend clients that share the global weights and only run forward. If it names
// real clients, no pretend one spans two of them.
class Evaluator {
 public:
  // Moves the test data to the device. The device and the dataset must outlive the evaluator.
  Evaluator(Device& device, const Graph& graph, const Dataset& dataset, const WeightLayout& layout,
            Share share);

  // What `reserve` will allocate.
  double bytes_needed(int parallel) const;
  void reserve(const ModelArrays& models, int parallel);

  // Of this share, for each test client or, if there are none, as one.
  std::vector<Metrics> run(int model);

  // From the sum of every share's.
  Score score_of(std::span<const Metrics> by_client) const;

 private:
  // A pretend client: a run of the examples of a real one or, if there are none, of the whole test set.
  struct Piece {
    int client = 0;
    int first = 0;
    int count = 0;
  };

  Concurrency concurrency(int parallel) const;

  // Largest first.
  std::vector<Piece> cut(int most_examples) const;
  Wave schedule(std::span<const Piece> pieces) const;

  Device& device_;
  const Clients& clients_;
  int examples_;
  Share share_;
  int judged_per_example_;
  Feed feed_;
  Plan plan_;
  int batches_;
  std::vector<Piece> pieces_;
  std::unique_ptr<Workspace> workspace_;
};

}  // namespace covey
