// Scores a model on examples, with the global weights or with each client's own.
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

// What is scored beyond the loss and the accuracy.
struct Scoring {
  EvaluateSpec wanted = {};
  OutputForm form = {};

  // If set, it is handed each example's outputs.
  std::function<void(int example, std::span<const float>)> take_outputs = {};
};

// The examples of one client, or those that are no one's.
using ExampleGroup = std::span<const int32_t>;

// One for each client or, if there are none, for `all`, which it fills with so many examples.
std::vector<ExampleGroup> groups_of(const Clients& clients, int examples, std::vector<int32_t>& all);

// Groups are cut into pretend clients that only run forward. None spans two groups.
class Evaluator {
 public:
  // `feed` is that of `examples`. No group is larger than `largest_group`. The references must outlive it.
  Evaluator(Device& device, const Graph& graph, const Examples& examples, Feed feed,
            const WeightLayout& layout, int largest_group, Scoring scoring, bool has_own_weights = false);

  Workspace::Footprint footprint() const { return Workspace::footprint(plan_, feed_); }
  Concurrency concurrency(int parallel, std::span<const ExampleGroup> groups, Share share = {}) const;
  void reserve(const SharedMemory& memory, const Concurrency& concurrency);

  // For each group, the tallies of its part in the share.
  std::vector<Tallies> run(int model, std::span<const ExampleGroup> groups, Share share = {});

  // The same for one wave, where each group's weights are in the slot of its number.
  std::vector<Tallies> run_own(int model, std::span<const ExampleGroup> groups);

 private:
  struct Piece {
    size_t group = 0;
    ExampleGroup examples;
  };

  // Largest first.
  static std::vector<Piece> cut(std::span<const ExampleGroup> groups, int most_examples, Share share);
  void run_wave(int model, std::span<const Piece> pieces, std::vector<Tallies>& tallies);

  Device& device_;
  const Examples& examples_;
  Scoring scoring_;
  int judged_per_example_;
  Feed feed_;
  Plan plan_;
  std::unique_ptr<Workspace> workspace_;
};

}  // namespace covey
