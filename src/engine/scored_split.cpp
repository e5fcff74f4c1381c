#include "engine/scored_split.h"

#include <algorithm>
#include <numeric>

namespace covey {

OwnModels::OwnModels(const std::vector<Parameter>& parameters, const ClientRule& rule,
                     const EvaluateSpec& wanted)
    : global_is_whole(std::ranges::none_of(parameters, &Parameter::is_personal)) {
  exist = !global_is_whole || wanted.finetune > 0 ||
          std::ranges::count(rule.state, kPersonal, &StateVector::name) > 0;
}

ScoredSplit ScoredSplit::of_test(const Dataset& dataset, const Clients& training, const OwnModels& own) {
  ScoredSplit split;
  const Clients& tested = dataset.test_clients;
  const int count = dataset.test.count();
  split.groups_ = groups_of(tested, count, split.examples_);
  const std::vector<int> matches = matching_clients(tested, training);
  for (int client = 0; client < tested.count(); ++client)
    split.names_.push_back(matches[client] == kNoClient ? tested.name(client)
                                                        : training.name(matches[client]));
  if (!own.exist) return split;
  split.owners_ = matches;
  std::ranges::replace(split.owners_, kNoClient, kGlobal);
  if (std::ranges::count(split.owners_, kGlobal) < tested.count()) {
    for (int turn = 0; int& owner : split.owners_) {
      if (owner == kGlobal && !own.global_is_whole) owner = turn++ % training.count();
    }
    return split;
  }
  split.owners_.clear();
  // A site's test data is all its own.
  if (own.global_is_whole && training.count() > 1) return split;

  const int dealt = std::min(training.count(), count);
  split.names_.clear();
  split.groups_.clear();
  split.examples_.clear();
  split.examples_.reserve(count);
  for (int group = 0; group < dealt; ++group) {
    const size_t first = split.examples_.size();
    for (int example = group; example < count; example += dealt) split.examples_.push_back(example);
    split.groups_.push_back(std::span(split.examples_).subspan(first));
    split.owners_.push_back(static_cast<int>(int64_t{group} * training.count() / dealt));
  }
  return split;
}

ScoredSplit ScoredSplit::of_validation(const Clients& held, const OwnModels& own) {
  ScoredSplit split;
  for (int client = 0; client < held.count(); ++client) split.names_.push_back(held.name(client));
  split.groups_ = groups_of(held, 0, split.examples_);
  split.owners_.resize(own.exist ? held.count() : 0);
  std::iota(split.owners_.begin(), split.owners_.end(), 0);
  return split;
}

int ScoredSplit::largest_group() const {
  return static_cast<int>(std::ranges::max(groups_, {}, &ExampleGroup::size).size());
}

std::optional<Score> ScoredSplit::score(const EvaluateSpec& wanted, std::span<const Tallies> tallies) const {
  ScoreSheet sheet(wanted);
  for (int group = 0; group < std::ssize(tallies); ++group)
    sheet.add(tallies[group], names_.empty() ? std::nullopt : std::optional(names_[group]));
  return sheet.score();
}

}  // namespace covey
