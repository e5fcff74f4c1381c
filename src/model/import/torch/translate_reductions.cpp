// Sums, extremes and norms over axes.
#include <cfloat>
#include <cmath>

#include "model/import/torch/call.h"

namespace covey::torch {
namespace {

Traced sum_named(Call& call, const Traced& x, bool mean = false) {
  call.ignore({"dtype"});
  return call.summed(x, call.named_axes(), call.flag("keepdim", false), mean);
}

Traced largest_over(const BatchRules& rules, const Traced& x, const std::set<int>& axes, bool keeps_axes) {
  return rules.reduced(x, axes, keeps_axes, [&](ValueId input, const std::vector<int>& chosen) {
    for (const int axis : chosen) input = largest(rules.graph(), input, axis);
    return input;
  });
}

// The first place of the largest value, found as the largest count down to the end.
Traced place_of_largest(Call& call, const Traced& x) {
  const int axis = call.own_axis(call.integer("dim"), x);
  const auto size = static_cast<float>(call.shape(x)[axis]);
  const Traced countdown = call.scaled(call.counting(call.shape(x)[axis], call.rank(x) - 1 - axis), -1, size);
  const Traced marks =
      call.times(call.paired(Pairing::Equal, x, largest_over(call, x, {axis}, true)), countdown);
  return call.scaled(largest_over(call, marks, {axis}, call.flag("keepdim", false)), -1, size);
}

// `sign` is -1 for a minimum.
void translate_extreme(Call& call, float sign, bool has_places) {
  if (call.has("other"))
    return call.give(
        call.paired(sign > 0 ? Pairing::Maximum : Pairing::Minimum, call.self(), call.tensor("other")));
  const Traced x = call.scaled(call.self(), sign);
  call.give(call.scaled(largest_over(call, x, call.named_axes(), call.flag("keepdim", false)), sign));
  if (has_places && call.has("dim")) call.give_result(1, place_of_largest(call, x));
}

void translate_variance(Call& call, bool root) {
  const Traced x = call.self();
  const Traced distances = call.plus(x, call.summed(x, call.named_axes(), true, true), -1);
  const Traced count = call.summed({filled(call.graph(), call.shape(x), 1), x.batch_axis}, call.named_axes(),
                                   call.flag("keepdim", false));
  const float correction = call.number("correction", call.flag("unbiased", true) ? 1 : 0);
  const Traced variance = call.paired(Pairing::Divide, sum_named(call, call.times(distances, distances)),
                                      call.scaled(count, 1, -correction));
  call.give(root ? call.curved(variance, {Curve::Kind::Length}) : variance);
}

Traced length_over(const BatchRules& rules, const Traced& x, const std::set<int>& axes, bool keeps_axes) {
  return rules.curved(rules.summed(rules.curved(x, {Curve::Kind::Square}), axes, keeps_axes),
                      {Curve::Kind::Length});
}

void translate_norm(Call& call, const char* order_key) {
  call.ignore({"dtype"});
  const float order = call.number(order_key, 2);
  const bool keeps_axes = call.flag("keepdim", false);
  if (order == 2) return call.give(length_over(call, call.self(), call.named_axes(), keeps_axes));
  const Traced sizes = call.curved(call.self(), {Curve::Kind::Abs});
  if (order == HUGE_VALF) return call.give(largest_over(call, sizes, call.named_axes(), keeps_axes));
  if (order != 1) throw unsupported("only the norms of order 1, 2 and infinity are supported");
  call.give(sum_named(call, sizes));
}

void translate_weight_norm(Call& call) {
  const Traced direction = call.tensor("v");
  std::set<int> axes = call.all_axes(direction);
  if (call.integer("dim", 0) != -1) axes.erase(Call::axis(call.integer("dim", 0), call.rank(direction)));
  call.give(call.times(
      direction, call.paired(Pairing::Divide, call.tensor("g"), length_over(call, direction, axes, true))));
}

void translate_cosine(Call& call) {
  std::vector<Traced> sides{call.tensor("x1"), call.tensor("x2")};
  call.align(sides);
  const int axis = call.own_axis(call.integer("dim", 1), sides[0]);
  require_fit(call.shape(sides[0])[axis] == call.shape(sides[1])[axis], "its vectors differ in length");
  for (Traced& side : sides) {
    const Curve floor{Curve::Kind::Clamp, call.number("eps", 1e-8F), HUGE_VALF};
    side = call.paired(Pairing::Divide, side, call.curved(length_over(call, side, {axis}, true), floor));
  }
  call.give(call.summed(call.times(sides[0], sides[1]), {axis}, false));
}

void translate_log_sum_exp(Call& call) {
  const Traced x = call.self();
  const Traced top =
      call.curved(largest_over(call, {detach(call.graph(), x.value), x.batch_axis}, call.named_axes(), true),
                  {Curve::Kind::Clamp, -FLT_MAX, FLT_MAX});
  const Traced total = sum_named(call, call.curved(call.plus(x, top, -1), {Curve::Kind::Exp}));
  call.give(call.plus(call.curved(total, {Curve::Kind::Log}), sum_named(call, top)));
}

void translate_cumulative_sum(Call& call) {
  call.ignore({"dtype"});
  const Traced x = call.self();
  call.give(cumulative_sum(call.graph(), x.value, call.own_axis(call.integer("dim"), x)), x);
}

}  // namespace

Translators reduction_translators() {
  constexpr Curve kNot{Curve::Kind::Not};
  return {
      {"sum", [](Call& call) { call.give(sum_named(call, call.self())); }},
      {"mean", [](Call& call) { call.give(sum_named(call, call.self(), true)); }},
      {"all",
       [=](Call& call) { call.give(call.curved(sum_named(call, call.curved(call.self(), kNot)), kNot)); }},
      {"any",
       [](Call& call) {
         call.give(
             call.curved(sum_named(call, call.curved(call.self(), {Curve::Kind::Abs})), {Curve::Kind::Sign}));
       }},
      {"var", [](Call& call) { translate_variance(call, false); }},
      {"std", [](Call& call) { translate_variance(call, true); }},
      {"max", [](Call& call) { translate_extreme(call, 1, true); }},
      {"min", [](Call& call) { translate_extreme(call, -1, true); }},
      {"amax", [](Call& call) { translate_extreme(call, 1, false); }},
      {"amin", [](Call& call) { translate_extreme(call, -1, false); }},
      {"argmax", [](Call& call) { call.give(place_of_largest(call, call.self())); }},
      {"argmin", [](Call& call) { call.give(place_of_largest(call, call.scaled(call.self(), -1))); }},
      {"linalg_vector_norm", [](Call& call) { translate_norm(call, "ord"); }},
      {"norm", [](Call& call) { translate_norm(call, "p"); }},
      {"_weight_norm", translate_weight_norm},
      {"cosine_similarity", translate_cosine},
      {"logsumexp", translate_log_sum_exp},
      {"cumsum", translate_cumulative_sum},
  };
}

}  // namespace covey::torch
