// Ops that reshape, permute or copy a whole tensor.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "model/import/torch/call.h"

namespace covey::torch {
namespace {

// PyTorch's reshapes copy when the strides allow no view, and that shows in the strides of the result.
bool shares_memory(Call& call) {
  const auto layout = [](const TensorFacts& facts) {
    require_fit(
        element_count(facts.shape, std::ranges::max(facts.strides.empty() ? Shape{1} : facts.strides)) <
                INT64_MAX / 2 &&
            element_count(facts.shape) > 0,
        "a tensor is empty or too large");
    return Layout(facts.shape, facts.strides);
  };
  return layout(call.self_facts()) == layout(call.result_facts());
}

void give_reshaped(Call& call, const Shape& sizes, int likely_axis) {
  const BatchRules rules = call;
  if (!shares_memory(call)) return call.give(rules.view(call.self(), sizes, likely_axis));
  call.give_view({[=](const Traced& base) { return rules.view(base, sizes, likely_axis); },
                  [=](const Traced& base, const Traced& view) {
                    return rules.view(
                        {.value = view.value, .batch_axis = view.batch_axis, .batch_outer = view.batch_outer},
                        rules.exported_shape(base), base.batch_axis);
                  }});
}

// Puts `sizes` in the place of axes [first, end).
void give_with_axes(Call& call, int first, int end, const Shape& sizes) {
  const Traced x = call.self();
  Shape shape = call.exported_shape(x);
  shape.erase(shape.begin() + first, shape.begin() + end);
  shape.insert(shape.begin() + first, sizes.begin(), sizes.end());
  const int moved = static_cast<int>(sizes.size()) - (end - first);
  give_reshaped(call, shape, x.batch_axis >= end ? x.batch_axis + moved : std::min(x.batch_axis, first));
}

void translate_flatten(Call& call) {
  const Shape shape = call.exported_shape(call.self());
  const int first = Call::axis(call.integer("start_dim", 0), static_cast<int>(shape.size()));
  const int last = Call::axis(call.integer("end_dim", -1), static_cast<int>(shape.size()));
  require_fit(first <= last, "its axes are in the wrong order");
  give_with_axes(call, first, last + 1, {element_count({shape.begin() + first, shape.begin() + last + 1})});
}

void translate_unflatten(Call& call) {
  const int axis = Call::axis(call.integer("dim"), call.rank(call.self()));
  give_with_axes(call, axis, axis + 1, call.integers("sizes"));
}

void translate_unsqueeze(Call& call) {
  const int axis = Call::axis(call.integer("dim"), call.rank(call.self()) + 1);
  give_with_axes(call, axis, axis, {1});
}

// The batch axis stays even where the example's batch was 1, as it would for any other.
void translate_squeeze(Call& call) {
  const Traced x = call.self();
  const Shape shape = call.exported_shape(x);
  std::vector<bool> chosen(shape.size(), !call.has("dim"));
  for (const int64_t number : call.has("dim") ? call.integers("dim") : Shape()) {
    chosen[Call::axis(number, call.rank(x))] = true;
  }
  Shape sizes;
  int batch_axis = kNoAxis;
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    if (axis == x.batch_axis) batch_axis = static_cast<int>(sizes.size());
    if (axis == x.batch_axis || !chosen[axis] || shape[axis] != 1) sizes.push_back(shape[axis]);
  }
  give_reshaped(call, sizes, batch_axis);
}

void give_permuted(Call& call, const std::vector<int>& order) {
  const BatchRules rules = call;
  std::vector<int> inverse(call.rank(call.self()), kNoAxis);
  for (int place = 0; place < std::ssize(order); ++place) inverse[order[place]] = place;
  require_fit(order.size() == inverse.size() && std::ranges::count(inverse, kNoAxis) == 0,
              "it does not list each axis once");
  call.give_view({[=](const Traced& base) { return rules.permuted(base, order); },
                  [=](const Traced& /*base*/, const Traced& view) { return rules.permuted(view, inverse); }});
  if (order == std::vector{1, 0}) {
    call.scope().mark_transposed(call.result_name(0), call.scope().parameter(call.self_name()));
  }
}

void translate_permute(Call& call) {
  std::vector<int> order;
  for (const int64_t number : call.integers("dims")) {
    order.push_back(Call::axis(number, call.rank(call.self())));
  }
  give_permuted(call, order);
}

void give_reordered(Call& call, int64_t from, int64_t to, bool swaps) {
  const int rank = call.rank(call.self());
  const int source = Call::axis(from, rank);
  const int target = Call::axis(to, rank);
  std::vector<int> order(rank);
  std::iota(order.begin(), order.end(), 0);
  if (swaps) {
    std::swap(order[source], order[target]);
  } else {
    order.erase(order.begin() + source);
    order.insert(order.begin() + target, source);
  }
  give_permuted(call, order);
}

void give_expanded(Call& call, const Shape& sizes) {
  call.ignore({"implicit"});
  call.give_view(
      {[rules = BatchRules(call), sizes](const Traced& base) { return expanded(rules, base, sizes); }, {}});
}

void translate_filled(Call& call, float value) {
  if (!call.result_facts().type.is_real())
    value = is_boolean(call.result_facts()) ? static_cast<float>(value != 0) : std::trunc(value);
  call.ignore({"self", "dtype", "device", "layout", "pin_memory", "memory_format"});
  if (!call.has("size")) {
    return call.give(filled(call.graph(), call.shape(call.self()), value), call.self());
  }
  call.give(expanded(call, call.scalar(value), call.integers("size")));
}

void translate_draw(Call& call, bool is_normal) {
  call.ignore({"dtype", "device", "layout", "pin_memory", "memory_format"});
  const Traced like = call.has("size") ? expanded(call, call.scalar(0), call.integers("size")) : call.self();
  if (like.batch_axis == kNoAxis) throw unsupported("random draws are supported only for each example");
  const float start = call.number(is_normal ? "mean" : "from", 0);
  const float spread = is_normal ? call.number("std", 1) : call.number("to", 1) - start;
  call.give(call.scaled({draw(call.graph(), call.shape(like), is_normal), like.batch_axis}, spread, start));
}

void translate_broadcast(Call& call) {
  std::vector<Traced> parts = call.tensors("tensors");
  call.align(parts);
  Shape shape = call.shape(parts[0]);
  for (const Traced& part : parts)
    std::ranges::transform(shape, call.shape(part), shape.begin(), std::ranges::max);
  for (size_t part = 0; part < parts.size(); ++part) {
    call.give_result(part, {expand(call.graph(), parts[part].value, shape), parts[part].batch_axis});
  }
}

void translate_pixel_shuffle(Call& call) {
  const Traced x = batch_first(call, 4, 4);
  const Shape in = call.shape(x);
  const int64_t factor = std::clamp<int64_t>(call.integer("upscale_factor"), 1, in[1]);
  const int64_t channels = in[1] / factor / factor;
  Graph& graph = call.graph();
  const ValueId spread = permute(
      graph, reshape(graph, x.value, {in[0], channels, factor, factor, in[2], in[3]}), {0, 1, 4, 2, 5, 3});
  call.give(reshape(graph, spread, {in[0], channels, in[2] * factor, in[3] * factor}), x);
}

void translate_copy(Call& call, const char* source) {
  call.ignore({"non_blocking"});
  std::vector<Traced> pair{call.self(), call.tensor(source)};
  if (is_boolean(call.self_facts())) {
    pair[1] = call.paired(Pairing::Unequal, pair[1], call.scalar(0));
  } else if (!call.self_facts().type.is_real()) {
    pair[1] = call.curved(pair[1], {Curve::Kind::Truncate});
  }
  call.align(pair);
  call.give(expand(call.graph(), pair[1].value, call.shape(pair[0])), pair[0]);
}

void translate_clone(Call& call) {
  call.ignore({"memory_format"});
  call.give(call.self());
}

void translate_contiguous(Call& call) {
  call.ignore({"memory_format"});
  return shares_memory(call) ? call.give_self() : call.give(call.self());
}

void translate_detach(Call& call) {
  if (call.in_place() && !call.graph().value(call.self().value).depends_on_weights) {
    return call.give(call.self());
  }
  call.give_view({[&graph = call.graph()](const Traced& base) {
                    return Traced{detach(graph, base.value), base.batch_axis};
                  },
                  {}});
}

}  // namespace

Traced expanded(const BatchRules& rules, Traced x, Shape sizes) {
  Shape shape = rules.shape(x);
  require_fit(sizes.size() >= shape.size(), "it has too few sizes");
  const auto added = static_cast<int>(sizes.size() - shape.size());
  shape.insert(shape.begin(), added, 1);
  x = {reshape(rules.graph(), x.value, shape), x.batch_axis == kNoAxis ? kNoAxis : x.batch_axis + added};
  if (x.batch_axis == kNoAxis && shape.size() > 1 && shape[0] == 1 && sizes[0] == rules.batch()) {
    x.batch_axis = 0;
  }
  for (int axis = 0; axis < std::ssize(sizes); ++axis) {
    const bool whole_batch = axis == x.batch_axis && sizes[axis] == shape[axis] * rules.batch();
    if (sizes[axis] == -1 || whole_batch) sizes[axis] = shape[axis];
    if (sizes[axis] != shape[axis]) rules.own_axis(axis, x);
  }
  return {expand(rules.graph(), x.value, sizes), x.batch_axis};
}

Translators view_translators() {
  const auto like_other = [](Call& call) { return call.exported_shape(call.tensor("other")); };
  Translators table{
      {"view", [](Call& call) { give_reshaped(call, call.integers("size"), call.self().batch_axis); }},
      {"reshape", [](Call& call) { give_reshaped(call, call.integers("shape"), call.self().batch_axis); }},
      {"view_as",
       [=](Call& call) { give_reshaped(call, like_other(call), call.tensor("other").batch_axis); }},
      {"flatten", translate_flatten},
      {"unflatten", translate_unflatten},
      {"squeeze", translate_squeeze},
      {"unsqueeze", translate_unsqueeze},
      {"permute", translate_permute},
      {"transpose",
       [](Call& call) { give_reordered(call, call.integer("dim0"), call.integer("dim1"), true); }},
      {"movedim",
       [](Call& call) { give_reordered(call, call.integer("source"), call.integer("destination"), false); }},
      {"t", [](Call& call) { give_reordered(call, 0, -1, true); }},
      {"mT", [](Call& call) { give_reordered(call, -2, -1, true); }},
      {"expand", [](Call& call) { give_expanded(call, call.integers("size")); }},
      {"expand_as", [=](Call& call) { give_expanded(call, like_other(call)); }},
      {"alias", [](Call& call) { call.give_self(); }},
      {"contiguous", translate_contiguous},
      {"clone", translate_clone},
      {"lift_fresh_copy", translate_clone},
      {"copy", [](Call& call) { translate_copy(call, "src"); }},
      {"detach", translate_detach},
      {"broadcast_tensors", translate_broadcast},
      {"pixel_shuffle", translate_pixel_shuffle},
  };
  table["reshape_as"] = table["view_as"];
  table["numpy_T"] = [](Call& call) {
    std::vector<int> order(call.rank(call.self()));
    std::iota(order.rbegin(), order.rend(), 0);
    give_permuted(call, order);
  };
  table["fill"] = [](Call& call) {
    return call.has("value", Argument::Kind::Tensors) ? translate_copy(call, "value")
                                                      : translate_filled(call, call.number("value"));
  };
  table["full"] = table["full_like"] =
      table["new_full"] = [](Call& call) { translate_filled(call, call.number("fill_value")); };
  table["empty"] = table["empty_like"] = table["new_empty"] = table["zero"] = table["zeros"] =
      table["zeros_like"] = table["new_zeros"] = [](Call& call) { translate_filled(call, 0); };
  table["ones"] = table["ones_like"] = table["new_ones"] = [](Call& call) { translate_filled(call, 1); };
  table["randn"] = table["randn_like"] = table["normal"] = [](Call& call) { translate_draw(call, true); };
  table["rand"] = table["rand_like"] = table["uniform"] = [](Call& call) { translate_draw(call, false); };
  table["scalar_tensor"] = [](Call& call) {
    call.ignore({"dtype", "device", "layout", "pin_memory"});
    call.give(call.operand("s"));
  };
  table["broadcast_to"] = table["expand"];
  return table;
}

}  // namespace covey::torch
