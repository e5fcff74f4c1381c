#include "engine/evaluator.h"

#include <algorithm>

#include "base/error.h"

namespace covey {
namespace {

constexpr int kMostStepsPerWave = 8;

int largest_group(const Dataset& dataset) {
  return dataset.test_clients.count() > 0 ? dataset.test_clients.largest_size() : dataset.test.count();
}

}  // namespace

int judged_per_example(const Graph& graph) {
  if (graph.loss() == Loss::BinaryCrossEntropy) return graph.value(graph.output()).width();
  return graph.loss() == Loss::CrossEntropy ? 1 : 0;
}

Metrics metrics_of(const Slot& slot, int judged_per_example) {
  return {.loss_sum = slot.loss_sum,
          .correct = slot.correct,
          .count = slot.seen,
          .judged = slot.judged + int64_t{slot.seen} * judged_per_example,
          .weight_surplus = slot.weight_surplus};
}

Evaluator::Evaluator(Device& device, const Graph& graph, const Dataset& dataset, const WeightLayout& layout,
                     Share share)
    : device_(device),
      clients_(dataset.test_clients),
      examples_(dataset.test.count()),
      share_(share),
      judged_per_example_(judged_per_example(graph)),
      feed_(device, dataset, dataset.test),
      plan_(plan_evaluation(
          graph, std::min(graph.most_batch().value_or(device.evaluation_batch()), largest_group(dataset)),
          device.evaluation_bytes(), kMostStepsPerWave, layout, device.traits())),
      batches_(std::max(1, static_cast<int>(cut(plan_.batch).size()))) {}

Concurrency Evaluator::concurrency(int parallel) const {
  return device_.evaluation_concurrency(parallel, batches_, Workspace::footprint(plan_, feed_).per_lane);
}

double Evaluator::bytes_needed(int parallel) const {
  return Workspace::footprint(plan_, feed_).bytes(concurrency(parallel));
}

void Evaluator::reserve(const ModelArrays& models, int parallel) {
  workspace_ = std::make_unique<Workspace>(device_, plan_, models, feed_, concurrency(parallel));
  const int even_share =
      round_up(ceil_div(int64_t{examples_}, workspace_->capacity() * share_.count), plan_.batch);
  pieces_ = cut(std::min(even_share, plan_.client_rows));
}

std::vector<Evaluator::Piece> Evaluator::cut(int most_examples) const {
  std::vector<Piece> pieces;
  // A share is a range of the examples, with the clients laid end to end.
  const int64_t begin = int64_t{examples_} * share_.index / share_.count;
  const int64_t end = int64_t{examples_} * (share_.index + 1) / share_.count;
  int64_t before = 0;
  for (int client = 0; client < std::max(clients_.count(), 1); ++client) {
    const int size = clients_.count() > 0 ? clients_.size(client) : examples_;
    const auto within = [&](int64_t place) {
      return static_cast<int>(std::clamp<int64_t>(place - before, 0, size));
    };
    for (int first = within(begin); first < within(end); first += pieces.back().count) {
      pieces.push_back({client, first, std::min(most_examples, within(end) - first)});
    }
    before += size;
  }
  std::ranges::stable_sort(pieces, std::greater(), &Piece::count);
  return pieces;
}

Wave Evaluator::schedule(std::span<const Piece> pieces) const {
  Wave wave;
  for (const Piece& piece : pieces) {
    wave.add_client(piece.count, ceil_div(piece.count, plan_.batch), plan_.batch);
    for (int row = piece.first; row < piece.first + piece.count; ++row) {
      wave.order.push_back(clients_.count() > 0 ? clients_.examples(piece.client)[row] : row);
    }
  }
  return wave;
}

std::vector<Metrics> Evaluator::run(int model) {
  std::vector<Metrics> by_client(std::max(clients_.count(), 1));
  for (std::span<const Piece> waiting = pieces_; !waiting.empty();) {
    const auto next = waiting.first(std::min<size_t>(waiting.size(), workspace_->capacity()));
    waiting = waiting.subspan(next.size());
    Wave wave = schedule(next);
    for (Slot& slot : wave.slots) slot.run = model;
    workspace_->run(wave);
    for (size_t index = 0; index < next.size(); ++index) {
      const Slot& slot = wave.slots[index];
      if (slot.stray_index) throw bad_input(fmt::format("the test data {}", kStrayIndex), kStrayIndexHint);
      by_client[next[index].client] += metrics_of(slot, judged_per_example_);
    }
  }
  return by_client;
}

Score Evaluator::score_of(std::span<const Metrics> by_client) const {
  Score score;
  for (const Metrics& client : by_client) score += client;
  if (clients_.count() > 0) score.spread = spread_across(by_client);
  return score;
}

}  // namespace covey
