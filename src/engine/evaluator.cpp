#include "engine/evaluator.h"

#include <algorithm>
#include <numeric>

#include "base/error.h"
#include "engine/example_labels.h"

namespace covey {
namespace {

constexpr int kMostStepsPerWave = 8;

int64_t examples_in(std::span<const ExampleGroup> groups) {
  int64_t count = 0;
  for (const ExampleGroup& group : groups) count += std::ssize(group);
  return count;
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

std::vector<ExampleGroup> groups_of(const Clients& clients, int examples, std::vector<int32_t>& all) {
  std::vector<ExampleGroup> groups(clients.count());
  for (int client = 0; client < clients.count(); ++client) groups[client] = clients.examples(client);
  if (!groups.empty()) return groups;
  all.resize(examples);
  std::iota(all.begin(), all.end(), 0);
  return {all};
}

Evaluator::Evaluator(Device& device, const Graph& graph, const Examples& examples, Feed feed,
                     const WeightLayout& layout, int largest_group, Scoring scoring, bool has_own_weights)
    : device_(device),
      examples_(examples),
      scoring_(std::move(scoring)),
      judged_per_example_(judged_per_example(graph)),
      feed_(std::move(feed)),
      plan_(plan_evaluation(
          graph, std::clamp(largest_group, 1, graph.most_batch().value_or(device.evaluation_batch())),
          device.evaluation_bytes(), kMostStepsPerWave, layout, device.traits(),
          {.own_weights = has_own_weights,
           .keeps_outputs = reads_outputs(scoring_.wanted) || scoring_.take_outputs})) {}

Concurrency Evaluator::concurrency(int parallel, std::span<const ExampleGroup> groups, Share share) const {
  auto batches = std::max<int64_t>(1, std::ssize(cut(groups, plan_.batch, share)));
  if (const int64_t kept = plan_.kept_width * plan_.client_rows * kFloatBytes; kept > 0)
    batches = std::min(batches, std::max<int64_t>(4 * device_.evaluation_bytes() / kept, 1));
  return device_.evaluation_concurrency(parallel, static_cast<int>(batches), footprint().per_lane);
}

void Evaluator::reserve(const SharedMemory& memory, const Concurrency& concurrency) {
  workspace_ = std::make_unique<Workspace>(device_, plan_, memory, feed_, concurrency);
}

std::vector<Evaluator::Piece> Evaluator::cut(std::span<const ExampleGroup> groups, int most_examples,
                                             Share share) {
  std::vector<Piece> pieces;
  // A share is a range of the examples, with the groups laid end to end.
  const int64_t examples = examples_in(groups);
  const int64_t begin = examples * share.index / share.count;
  const int64_t end = examples * (share.index + 1) / share.count;
  int64_t before = 0;
  for (size_t group = 0; group < groups.size(); ++group) {
    const int64_t size = std::ssize(groups[group]);
    const auto within = [&](int64_t place) { return std::clamp<int64_t>(place - before, 0, size); };
    for (int64_t first = within(begin); first < within(end); first += most_examples)
      pieces.push_back(
          {group, groups[group].subspan(first, std::min<int64_t>(most_examples, within(end) - first))});
    before += size;
  }
  std::ranges::stable_sort(pieces, std::greater(), [](const Piece& piece) { return piece.examples.size(); });
  return pieces;
}

void Evaluator::run_wave(int model, std::span<const Piece> pieces, std::vector<Tallies>& tallies) {
  Wave wave;
  for (const Piece& piece : pieces) {
    const auto count = static_cast<int>(piece.examples.size());
    wave.add_client(count, ceil_div(count, plan_.batch), plan_.batch).run = model;
    wave.order.insert(wave.order.end(), piece.examples.begin(), piece.examples.end());
  }
  workspace_->run(wave);
  const std::vector<float> outputs = plan_.kept_width > 0 ? workspace_->outputs(wave) : std::vector<float>();
  for (size_t index = 0; index < pieces.size(); ++index) {
    const Slot& slot = wave.slots[index];
    if (slot.stray_index) throw bad_input(fmt::format("the test data {}", kStrayIndex), kStrayIndexHint);
    const auto [group, examples] = pieces[index];
    tallies[group].metrics += metrics_of(slot, judged_per_example_);
    const auto own =
        std::span(outputs).subspan(slot.first * plan_.kept_width, examples.size() * plan_.kept_width);
    if (reads_outputs(scoring_.wanted))
      tallies[group].predictions.add(scoring_.wanted, scoring_.form, own, labels_of(examples_, examples));
    for (size_t row = 0; scoring_.take_outputs && row < examples.size(); ++row)
      scoring_.take_outputs(examples[row], own.subspan(row * plan_.kept_width, plan_.kept_width));
  }
}

std::vector<Tallies> Evaluator::run(int model, std::span<const ExampleGroup> groups, Share share) {
  const int64_t even_share =
      round_up(ceil_div(examples_in(groups), workspace_->capacity() * share.count), plan_.batch);
  const std::vector<Piece> pieces =
      cut(groups, static_cast<int>(std::min<int64_t>(even_share, plan_.client_rows)), share);
  std::vector<Tallies> tallies(groups.size());
  for (std::span<const Piece> waiting = pieces; !waiting.empty();) {
    const auto next = waiting.first(std::min<size_t>(waiting.size(), workspace_->capacity()));
    waiting = waiting.subspan(next.size());
    run_wave(model, next, tallies);
  }
  return tallies;
}

std::vector<Tallies> Evaluator::run_own(int model, std::span<const ExampleGroup> groups) {
  std::vector<Tallies> tallies(groups.size());
  std::vector<ExampleGroup> left(groups.begin(), groups.end());
  while (examples_in(left) > 0) {
    std::vector<Piece> pieces;
    for (ExampleGroup& group : left) {
      pieces.push_back({pieces.size(), group.first(std::min<size_t>(group.size(), plan_.client_rows))});
      group = group.subspan(pieces.back().examples.size());
    }
    run_wave(model, pieces, tallies);
  }
  return tallies;
}

}  // namespace covey
