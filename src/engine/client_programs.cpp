#include "engine/client_programs.h"

#include <cstring>

#include "base/error.h"
#include "engine/state_layout.h"

namespace covey {
namespace {

using Of = VectorTerm::Of;

// Makes blends over one range of the weights.
class Blender {
 public:
  Blender(const Plan& plan, Program& program, int64_t first, int64_t end)
      : layout_(plan.weights), program_(program), first_(first), end_(end) {}

  // The range's part of a space, or of one of its vectors.
  Ref in(Space space, int64_t vector = 0) const {
    return Ref{space, kAllParameters}.shifted(vector * layout_.changing_floats() + first_);
  }

  // For a range among the personal tensors, which lie after so many vectors.
  Ref personal_in(Space space, int64_t vectors) const {
    return in(space, vectors).shifted(-layout_.personal_start());
  }

  void add(Ref out, const std::vector<std::pair<Ref, int>>& terms, Ref origin = {}) const {
    ensure(terms.size() <= Blend::kMostTerms, "a combination has few terms");
    Blend blend{{}, static_cast<int>(end_ - first_), out, {Space::Numbers, kAllParameters}, origin};
    for (size_t term = 0; term < terms.size(); ++term)
      std::tie(blend.terms[term], blend.places[term]) = terms[term];
    if (blend.count > 0) program_.emplace_back(blend);
  }

  void copy(Ref out, Ref source) const { add(out, {{source, ClientNumbers::kOne}}); }

  // Its coefficients are at `place` and after, which moves on.
  void add(Ref out, const Combination& combination, int& place, Ref addend = {}) const {
    std::vector<std::pair<Ref, int>> terms;
    for (const VectorTerm& term : combination) {
      ensure(term.of != Of::Update || terms.empty(), "a combination has its update first");
      const Space space = term.of == Of::Start    ? Space::Global
                          : term.of == Of::State  ? Space::State
                          : term.of == Of::Shared ? Space::Shared
                                                  : Space::Local;
      terms.emplace_back(in(space, term.index), place++);
    }
    if (addend.space != Space::None) terms.emplace_back(addend, ClientNumbers::kOne);
    add(out, terms, !combination.empty() && combination.front().of == Of::Update ? in(Space::Global) : Ref());
  }

 private:
  const WeightLayout& layout_;
  Program& program_;
  int64_t first_;
  int64_t end_;
};

void make_room(Plan& plan, const ClientRule& rule) {
  plan.state_floats = StateLayout(plan.weights, rule).floats();
  if (std::max<int64_t>(plan.state_floats, std::ssize(rule.shared) * plan.weights.changing_floats()) >
      kLargestTensor) {
    throw bad_input(
        fmt::format("algorithm: its state would be over {} numbers for each client", kLargestTensor),
        "train fewer weights, as with `frozen`");
  }
  plan.number_floats = facts_offset(rule) + round_up(int64_t{rule.facts}, kAlignedFloats);
}

}  // namespace

float pull_under(const ClientRule& rule, double pull) {
  constexpr float kLeastPull = 0x1p-40F;
  return !rule.offset.empty() && std::abs(pull) < kLeastPull ? kLeastPull : static_cast<float>(pull);
}

int64_t facts_offset(const ClientRule& rule) {
  return round_up(kFirstCoefficient + std::ssize(rule.terms()), kAlignedFloats);
}

void add_client_programs(Plan& plan, const ClientRule& rule) {
  const WeightLayout& layout = plan.weights;
  if (rule.is_plain() && rule.facts == 0 && layout.personal_floats() == 0) return;
  make_room(plan, rule);
  if (rule.own_model_pull) return;
  const int64_t vectors = std::ssize(rule.state);
  const Blender before(plan, plan.begin, layout.personal_start(), layout.personal_end());
  before.copy(before.in(Space::Local), before.personal_in(Space::State, vectors));
  int place = kFirstCoefficient;
  if (plan.has_anchor) {
    const Blender own(plan, plan.begin, layout.statistic_floats(), layout.personal_end());
    own.copy(own.in(Space::Anchor), own.personal_in(Space::State, vectors));
    const Blender opening(plan, plan.begin, layout.personal_end(), layout.stored_floats());
    opening.add(opening.in(Space::Anchor), rule.offset, place, opening.in(Space::Global));
  }

  // What follows them looks at the update that is sent, and what precedes them at all that was trained.
  Program closing;
  const Blender after(plan, closing, layout.personal_start(), layout.personal_end());
  after.copy(after.personal_in(Space::NextState, vectors), after.in(Space::Local));
  after.copy(after.in(Space::Local), after.in(Space::Global));
  const Blender shared(plan, closing, layout.personal_end(), layout.changing_floats());
  for (int64_t vector = 0; vector < vectors; ++vector)
    shared.add(shared.in(Space::NextState, vector), rule.state[vector].next, place);
  if (rule.update) {
    shared.add(shared.in(Space::Local), *rule.update, place, shared.in(Space::Global));
    closing.push_back(plan.end.front());
  }
  plan.end.insert(plan.end.begin() + 1, closing.begin(), closing.end());
}

Plan for_own_model(Plan plan) {
  const int64_t count = plan.weights.changing_floats();
  const Blender before(plan, plan.begin, 0, count);
  before.copy(before.in(Space::Local), before.in(Space::State));
  const Blender after(plan, plan.end, 0, count);
  after.copy(after.in(Space::NextState), after.in(Space::Local));
  return plan;
}

void add_own_model_loading(Plan& plan, const ClientRule& rule) {
  const WeightLayout& layout = plan.weights;
  make_room(plan, rule);
  const auto load = [&](const Blender& blender, Ref own) {
    blender.add(blender.in(Space::Local),
                {{own, ClientNumbers::kIsOwn}, {blender.in(Space::Global), ClientNumbers::kIsGlobal}});
  };
  const Blender personal(plan, plan.begin, layout.personal_start(), layout.personal_end());
  load(personal, personal.personal_in(Space::State, std::ssize(rule.state)));
  const auto vector = std::ranges::find(rule.state, kPersonal, &StateVector::name);
  if (vector == rule.state.end()) return;
  const Blender rest(plan, plan.begin, rule.own_model_pull ? 0 : layout.personal_end(),
                     layout.changing_floats());
  load(rest, rest.in(Space::State, vector - rule.state.begin()));
}

void write_numbers(const ClientNumbers& first, const ClientRule& rule, const ClientFacts& facts,
                   std::span<float> numbers) {
  std::memcpy(numbers.data(), &first, sizeof first);
  for (size_t place = kFirstCoefficient; const VectorTerm& term : rule.terms())
    numbers[place++] = static_cast<float>(term.times(facts));
  for (float& number : numbers.subspan(kFirstCoefficient, rule.offset.size()))
    number /= -first.usual[ClientNumbers::kPull];
  if (rule.facts == 0) return;
  ensure(kPlainFacts + std::ssize(facts.label_counts) <= rule.facts, "a rule has room for its facts");
  const auto counts = std::ranges::copy(std::array{facts.steps, facts.lr, facts.examples},
                                        numbers.begin() + facts_offset(rule))
                          .out;
  std::ranges::copy(facts.label_counts, counts);
}

}  // namespace covey
