// Arithmetic on traced tensors, from which translators build their ops.
#include <numeric>

#include "model/import/torch/traced.h"

namespace covey::torch {

Traced BatchRules::scaled(const Traced& x, float factor, float shift) const {
  return factor == 1 && shift == 0 ? Traced{x.value, x.batch_axis}
                                   : curved(x, {Curve::Kind::Affine, factor, shift});
}

Traced BatchRules::plus(const Traced& left, const Traced& right, float right_factor) const {
  std::vector<Traced> both{left, right};
  align(both);
  return {add(graph_, both[0].value, both[1].value, right_factor), both[0].batch_axis};
}

Traced BatchRules::times(const Traced& left, const Traced& right) const {
  std::vector<Traced> both{left, right};
  align(both);
  return {multiply(graph_, both[0].value, both[1].value), both[0].batch_axis};
}

Traced BatchRules::paired(Pairing pairing, const Traced& left, const Traced& right) const {
  std::vector<Traced> both{left, right};
  align(both);
  return {pair(graph_, pairing, both[0].value, both[1].value), both[0].batch_axis};
}

Traced BatchRules::chosen(const Traced& condition, const Traced& where_true, const Traced& otherwise) const {
  std::vector<Traced> all{condition, where_true, otherwise};
  align(all);
  return {where(graph_, all[0].value, all[1].value, all[2].value), all[0].batch_axis};
}

Traced BatchRules::reduced(const Traced& x, const std::set<int>& axes, bool keeps_axes,
                           const Reduction& reduce) const {
  for (const int each : axes) own_axis(each, x);
  Traced result{reduce(x.value, {axes.rbegin(), axes.rend()}), x.batch_axis};
  for (auto each = axes.rbegin(); each != axes.rend() && !keeps_axes; ++each)
    result = without_axis(result, *each);
  return result;
}

Traced BatchRules::summed(const Traced& x, const std::set<int>& axes, bool keeps_axes, bool mean) const {
  const bool joins = is_loss_ && axes.contains(x.batch_axis);
  return reduced({x.value, joins ? kNoAxis : x.batch_axis}, axes, keeps_axes,
                 [&](ValueId input, const std::vector<int>& chosen_axes) {
                   const ValueId own = sum(graph_, input, chosen_axes, mean);
                   return joins ? sum_examples(graph_, own, mean) : own;
                 });
}

std::set<int> BatchRules::all_axes(const Traced& x) const {
  std::set<int> axes;
  for (int each = 0; each < rank(x); ++each) axes.insert(each);
  return axes;
}

Traced BatchRules::counting(int64_t count, int axes_after) const {
  require_fit(count >= 1 && count <= 1 << 24, "a range is empty, or has more than 2^24 numbers");
  Shape sizes(axes_after + 1, 1);
  sizes[0] = count;
  std::vector<float> numbers(count);
  std::iota(numbers.begin(), numbers.end(), 0.0F);
  return {.value = constant(graph_, sizes, std::move(numbers)), .counts = true};
}

}  // namespace covey::torch
