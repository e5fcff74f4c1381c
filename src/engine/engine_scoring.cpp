// The part of the engine that scores models: the global one, or each client's own.
#include <algorithm>

#include "base/signals.h"
#include "engine/client_programs.h"
#include "engine/engine.h"
#include "engine/passes/passes.h"
#include "engine/row_order.h"

namespace covey {

void Engine::plan_scoring(const Graph& graph, const Dataset& dataset, const TrainingOptions& training,
                          const WeightLayout& layout) {
  const EngineOptions& first = runs_.front().options;
  const OwnModels own(graph.parameters(), first.rule, first.scoring.wanted);
  for (Run& run : runs_) {
    const EngineOptions& options = run.options;
    if (options.evaluates && dataset.test.count() > 0)
      run.splits[0] = ScoredSplit::of_test(dataset, *options.clients, own);
    if (options.evaluates && options.held != nullptr)
      run.splits[1] = ScoredSplit::of_validation(*options.held, own);
  }
  for (const ScoredPart part : {ScoredPart::Test, ScoredPart::Validation}) {
    PartScorer& scorer = scorers_.at(static_cast<size_t>(part));
    int largest = 0;
    bool has_owners = false;
    for (int run = 0; run < std::ssize(runs_); ++run) {
      const ScoredSplit* scored = split(run, part);
      if (scored == nullptr || (first.share.index > 0 && !(part == ScoredPart::Test && shares_test(run))))
        continue;
      largest = std::max({largest, scored->largest_group(), 1});
      has_owners = !scored->owners().empty();
      if (scored->groups().size() > scorer.most_groups.size()) scorer.most_groups = scored->groups();
    }
    if (largest == 0) continue;
    const bool is_test = part == ScoredPart::Test;
    (has_owners ? scorer.own : scorer.global)
        .emplace(device_, graph, is_test ? dataset.test : dataset.train,
                 is_test ? Feed(device_, dataset, dataset.test) : feed_, layout, largest, first.scoring,
                 has_owners);
  }
  if (!scorers_[0].own && !scorers_[1].own) return;
  // Fine-tuning is plain training, whatever the algorithm.
  TrainingOptions tuning{
      .work = {training.work.batch, first.scoring.wanted.finetune, 0, training.work.least_batch},
      .client_examples = training.client_examples,
      .momentum = training.momentum,
      .adam = training.adam,
      .clips = training.clips,
      .runs = training.runs,
      .decays = training.decays,
      .layout = &layout,
      .device = training.device};
  Plan& plan =
      preparing_plan_.emplace(tuning.work.epochs > 0 ? plan_training(graph, tuning) : plan_copying(layout));
  plan.runs = training.runs;
  // The copy is neither kept nor summed.
  plan.end.clear();
  plan.combine.clear();
  add_own_model_loading(plan, first.rule);
  place_buffers(plan);
}

Concurrency Engine::own_concurrency(int parallel) const {
  if (!preparing_plan_) return {0, 0, 1};
  int slots = INT32_MAX;
  for (const PartScorer& scorer : scorers_) {
    if (scorer.own) slots = std::min(slots, scorer.own->concurrency(parallel, scorer.most_groups).slots);
  }
  return device_.training_concurrency(parallel, slots,
                                      Workspace::footprint(*preparing_plan_, feed_).per_slot);
}

double Engine::scoring_bytes(int parallel) const {
  const Concurrency own = own_concurrency(parallel);
  double bytes = preparing_plan_ ? Workspace::footprint(*preparing_plan_, feed_).bytes(own) : 0;
  for (const PartScorer& scorer : scorers_) {
    const Share share = &scorer == scorers_.data() ? runs_.front().options.share : Share();
    if (scorer.own) bytes += scorer.own->footprint().bytes(own);
    if (scorer.global)
      bytes +=
          scorer.global->footprint().bytes(scorer.global->concurrency(parallel, scorer.most_groups, share));
  }
  return bytes;
}

void Engine::reserve_scoring(const SharedMemory& memory) {
  const Concurrency own = own_concurrency(parallel_);
  if (preparing_plan_)
    preparing_ = std::make_unique<Workspace>(device_, *preparing_plan_, memory, feed_, own);
  for (PartScorer& scorer : scorers_) {
    const Share share = &scorer == scorers_.data() ? runs_.front().options.share : Share();
    if (scorer.own) scorer.own->reserve({memory.models, nullptr, preparing_->local()}, own);
    if (scorer.global)
      scorer.global->reserve(memory, scorer.global->concurrency(parallel_, scorer.most_groups, share));
  }
}

const ScoredSplit* Engine::split(int run, ScoredPart part) const {
  const std::optional<ScoredSplit>& found = runs_[run].splits.at(static_cast<size_t>(part));
  return found ? &*found : nullptr;
}

bool Engine::shares_test(int run) const {
  const ScoredSplit* test = split(run, ScoredPart::Test);
  return test != nullptr && test->owners().empty();
}

std::vector<Tallies> Engine::tally(int run, ScoredPart part) {
  const ScoredSplit& scored = *split(run, part);
  PartScorer& scorer = scorers_.at(static_cast<size_t>(part));
  if (scorer.own) return tally_with_own_models(run, *scorer.own, scored);
  return scorer.global.value().run(run, scored.groups(),
                                   part == ScoredPart::Test ? runs_.front().options.share : Share());
}

std::vector<Tallies> Engine::tally_with_own_models(int run, Evaluator& evaluator, const ScoredSplit& split) {
  const EngineOptions& options = runs_[run].options;
  const Plan& plan = preparing_->plan();
  const RoundRequest request{{}, options.local};
  std::vector<Tallies> tallies;
  while (tallies.size() < split.groups().size()) {
    const size_t first = tallies.size();
    const size_t count = std::min<size_t>(split.groups().size() - first, preparing_->capacity());
    Wave wave;
    wave.numbers.resize(count * plan.number_floats);
    for (size_t index = 0; index < count; ++index) {
      const int owner =
          split.groups()[first + index].empty() ? ScoredSplit::kGlobal : split.owners()[first + index];
      const bool is_own = owner != ScoredSplit::kGlobal;
      Slot& slot = is_own && options.scoring.wanted.finetune > 0
                       ? add_training(wave, plan.work, clients(run).examples(owner), request,
                                      finetuning_key(options.seed, clients(run).name(owner)))
                       : wave.add_client(0, 0, 1);
      slot.run = run;
      if (is_own && states_) slot.state = place_of_state(run, owner);
      write_numbers({{1, 0, is_own ? 1.0F : 0, is_own ? 0 : 1.0F}}, {}, {},
                    std::span(wave.numbers).subspan(index * plan.number_floats));
    }
    if (states_) states_->fill();
    preparing_->run(wave);
    throw_if_stopped();
    for (Tallies& own : evaluator.run_own(run, std::span(split.groups()).subspan(first, count)))
      tallies.push_back(std::move(own));
  }
  return tallies;
}

}  // namespace covey
