// Ops that choose positions by index, and those that reorder or blend them in a fixed way.
#include <algorithm>
#include <cmath>

#include "model/import/torch/call.h"

namespace covey::torch {
namespace {

void translate_gather(Call& call) {
  call.ignore({"sparse_grad"});
  std::vector<Traced> both{call.self(), call.tensor("index")};
  call.align(both);
  const int axis = call.own_axis(call.integer("dim"), both[0]);
  const Shape shape = call.shape(both[1]);
  ValueId source = both[0].value;
  for (int other = 0; other < std::ssize(shape); ++other) {
    if (other != axis) source = slice(call.graph(), source, other, 0, shape[other]);
  }
  call.give(take(call.graph(), source, axis, both[1].value), both[0]);
}

// Puts the axes of `places` in the place of [first, end), whose elements they count through.
ValueId take_block(Graph& graph, ValueId input, int first, int end, ValueId places) {
  Shape shape = graph.value(input).shape;
  const Value indices = graph.value(places);
  Shape lines{element_count({shape.begin(), shape.begin() + first}),
              element_count({shape.begin() + first, shape.begin() + end}),
              element_count({shape.begin() + end, shape.end()})};
  input = reshape(graph, input, lines);
  lines[1] = indices.width();
  const ValueId taken = take(graph, input, 1, expand(graph, reshape(graph, places, {1, lines[1], 1}), lines));
  shape.insert(shape.erase(shape.begin() + first, shape.begin() + end), indices.shape.begin(),
               indices.shape.end());
  return reshape(graph, taken, shape);
}

// In x[torch.arange(len(x)), ...], each example takes from its own row.
Traced own_row(Call& call, const Traced& x, const Traced& index) {
  Shape shape = call.shape(index);
  const auto counted = std::ranges::find(shape, call.batch());
  if (!index.counts || counted == shape.end() || element_count(shape) != call.batch() ||
      call.shape(x)[x.batch_axis] != 1) {
    throw mixes_examples("it indexes the batch with something other than torch.arange of its size");
  }
  *counted = 1;
  return {filled(call.graph(), shape, 0), static_cast<int>(counted - shape.begin())};
}

// The index from the start. Among several, one out of range must not pass for another.
Traced from_start(const BatchRules& rules, const Traced& index, int64_t size) {
  const Traced end = rules.scalar(static_cast<float>(size));
  const Traced is_inside = rules.paired(Pairing::And, rules.paired(Pairing::Less, index, end),
                                        rules.paired(Pairing::AtLeast, index, rules.scaled(end, -1)));
  return rules.chosen(is_inside, rules.paired(Pairing::Remainder, index, end), rules.scalar(NAN));
}

Traced indexed(Call& call, Traced x, const std::vector<std::optional<Traced>>& indices,
               bool counts_from_end) {
  std::vector<int> axes;
  std::vector<int> others;
  require_fit(std::ssize(indices) <= call.rank(x), "it has more indices than axes");
  for (int axis = 0; axis < call.rank(x); ++axis)
    (axis < std::ssize(indices) && indices[axis] ? axes : others).push_back(axis);
  require_fit(!axes.empty(), "it has no index");
  const bool indexes_batch = std::ranges::count(axes, x.batch_axis) > 0;
  Traced places = call.scalar(0);
  for (const int axis : axes) {
    const int64_t size = call.shape(x)[axis];
    const Traced& given = indices[axis].value();
    const Traced index = axis == x.batch_axis ? own_row(call, x, given)
                         : counts_from_end    ? from_start(call, given, size)
                                              : given;
    places = call.plus(index, places, static_cast<float>(size));
  }
  if (!indexes_batch && x.batch_axis != kNoAxis && places.batch_axis != kNoAxis) {
    throw mixes_examples(
        "it takes every example's index from every example; index the batch with torch.arange too");
  }
  // As in NumPy, indices that are not neighbours put their axes first.
  const auto count = static_cast<int>(axes.size());
  const int first = axes.back() - axes.front() + 1 == count ? axes.front() : 0;
  others.insert(others.begin() + first, axes.begin(), axes.end());
  x = call.permuted(x, others);
  const int batch_axis = places.batch_axis != kNoAxis ? first + places.batch_axis
                         : x.batch_axis < first       ? x.batch_axis
                                                      : x.batch_axis - count + call.rank(places);
  return {take_block(call.graph(), x.value, first, first + count, places.value), batch_axis};
}

void translate_index(Call& call) {
  const Traced result = indexed(call, call.self(), call.optional_tensors("indices"), true);
  // Booleans choose as many elements as are true, so PyTorch has no shape for the result.
  if (call.exported_shape(result) != call.result_facts().shape)
    throw unsupported("indexing by a mask is not supported; use torch.where");
  call.give(result);
}

// Only as in x[mask] = 0.
void translate_index_put(Call& call) {
  const Traced x = call.self();
  const std::vector<std::optional<Traced>> indices = call.optional_tensors("indices");
  if (indices.size() != 1 || !indices[0] || !is_boolean(call.facts_of("indices")) ||
      call.rank(call.tensor("values")) != 0 || call.flag("accumulate", false))
    throw unsupported("only one number can be assigned, where a mask is true; use torch.where");
  Traced mask = indices[0].value();
  while (call.rank(mask) < call.rank(x)) mask = call.with_axis(mask, call.rank(mask));
  call.give(call.chosen(mask, call.tensor("values"), x));
}

void translate_index_select(Call& call) {
  const Traced x = call.self();
  const Traced index = call.tensor("index");
  std::vector<std::optional<Traced>> indices(call.own_axis(call.integer("dim"), x));
  indices.emplace_back(call.rank(index) == 0 ? call.with_axis(index, 0) : index);
  call.give(indexed(call, x, indices, false));
}

void translate_flip(Call& call) {
  const Traced x = call.self();
  ValueId value = x.value;
  for (const int64_t number : call.integers("dims"))
    value = flip(call.graph(), value, call.own_axis(number, x));
  call.give(value, x);
}

void translate_roll(Call& call) {
  const Traced x = call.self();
  const Shape shifts = call.integers("shifts");
  const Shape numbers = call.integers("dims");
  require_fit(shifts.size() == numbers.size(), "it needs an axis for each shift");
  ValueId value = x.value;
  for (size_t index = 0; index < shifts.size(); ++index) {
    const int axis = call.own_axis(numbers[index], x);
    const int64_t size = call.shape(x)[axis];
    value = reorder(call.graph(), value, axis, size,
                    [&](int64_t at) { return (at - shifts[index] % size + size) % size; });
  }
  call.give(value, x);
}

void translate_repeat_interleave(Call& call) {
  call.ignore({"output_size"});
  const Traced x = call.self();
  const int axis = call.own_axis(call.integer("dim"), x);
  const int64_t copies = call.integer("repeats");
  call.give(reorder(call.graph(), x.value, axis, element_count({call.shape(x)[axis], copies}),
                    [&](int64_t at) { return at / copies; }),
            x);
}

using Blend = Interpolation::Kind;

void translate_upsample(Call& call, Blend blend) {
  call.ignore({"output_size"});
  const Traced x = batch_first(call, 3, 5);
  const Shape inputs = call.shape(x);
  const Shape outputs = call.result_facts().shape;
  const std::vector<double> factors =
      call.has("scale_factors") ? call.numbers("scale_factors") : std::vector<double>();
  const bool aligns_corners = call.flag("align_corners", false);
  require_fit(
      outputs.size() == inputs.size() &&
          (factors.empty() ||
           (factors.size() + 2 == inputs.size() &&
            std::ranges::all_of(factors, [](double factor) { return factor > 1e-9 && factor < 1e9; }))),
      "it needs a size or a factor for each axis");
  ValueId value = x.value;
  for (int axis = call.rank(x) - 1; axis >= 2; --axis) {
    if (outputs[axis] == inputs[axis] && (blend != Blend::Cubic || factors.empty())) continue;
    const auto from = static_cast<double>(inputs[axis]);
    const auto to = static_cast<double>(outputs[axis]);
    const double step = aligns_corners    ? (from - 1) / std::max(to - 1, 1.0)
                        : factors.empty() ? from / to
                                          : 1 / factors[axis - 2];
    value = interpolate(call.graph(), value, axis, outputs[axis], {blend, step, aligns_corners});
  }
  call.give(value, x);
}

}  // namespace

Translators indexing_translators() {
  Translators table{{"gather", translate_gather},
                    {"index", translate_index},
                    {"index_put", translate_index_put},
                    {"index_select", translate_index_select},
                    {"flip", translate_flip},
                    {"roll", translate_roll},
                    {"repeat_interleave", translate_repeat_interleave}};
  for (const int axes : {1, 2, 3}) {
    table[fmt::format("upsample_nearest{}d", axes)] = [](Call& call) {
      translate_upsample(call, Blend::Nearest);
    };
    table[fmt::format("_upsample_nearest_exact{}d", axes)] = [](Call& call) {
      translate_upsample(call, Blend::NearestExact);
    };
  }
  table["upsample_linear1d"] = table["upsample_bilinear2d"] =
      table["upsample_trilinear3d"] = [](Call& call) { translate_upsample(call, Blend::Linear); };
  table["upsample_bicubic2d"] = [](Call& call) { translate_upsample(call, Blend::Cubic); };
  return table;
}

}  // namespace covey::torch
