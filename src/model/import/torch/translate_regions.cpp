// Ops that cut tensors up or put them together.
#include <algorithm>

#include "base/text.h"
#include "model/import/torch/call.h"

namespace covey::torch {
namespace {

constexpr int64_t kWidestRepeatedPad = 256;

ViewRule slice_rule(const BatchRules& rules, int axis, int64_t first, int64_t count, int64_t step = 1) {
  Graph& graph = rules.graph();
  ViewRule rule{[=, &graph](const Traced& base) {
                  return Traced{slice(graph, base.value, axis, first, count, step), base.batch_axis};
                },
                {}};
  if (step != 1) return rule;
  rule.write = [=, &graph](const Traced& base, const Traced& view) {
    const int64_t after = rules.shape(base)[axis] - first - count;
    std::vector<ValueId> parts{view.value};
    if (first > 0) parts.insert(parts.begin(), slice(graph, base.value, axis, 0, first));
    if (after > 0) parts.push_back(slice(graph, base.value, axis, first + count, after));
    return Traced{concatenate(graph, parts, axis), std::max(base.batch_axis, view.batch_axis)};
  };
  return rule;
}

// The same for one position, whose axis is then dropped.
ViewRule select_rule(const BatchRules& rules, int axis, int64_t position) {
  const ViewRule kept = slice_rule(rules, axis, position, 1);
  return {[=](const Traced& base) {
            Shape shape = rules.shape(base);
            shape.erase(shape.begin() + axis);
            return Traced{reshape(rules.graph(), kept.read(base).value, shape),
                          base.batch_axis - (base.batch_axis > axis ? 1 : 0)};
          },
          [=](const Traced& base, const Traced& view) {
            Shape shape = rules.shape(base);
            shape[axis] = 1;
            return kept.write(base, {reshape(rules.graph(), view.value, shape),
                                     view.batch_axis + (view.batch_axis >= axis ? 1 : 0)});
          }};
}

void translate_slice(Call& call) {
  const Traced x = call.self();
  const int64_t number = call.integer("dim", 0);
  const int64_t size = call.exported_shape(x)[Call::axis(number, call.rank(x))];
  const auto bound = [&](int64_t at) { return std::clamp<int64_t>(at < 0 ? at + size : at, 0, size); };
  const int64_t first = bound(call.integer("start", 0));
  const int64_t end = call.has("length") ? first + call.integer("length") : bound(call.integer("end", size));
  const int64_t step = std::max<int64_t>(call.integer("step", 1), 1);
  if (first == 0 && end == size && step == 1) return call.give_self();
  call.give_view(slice_rule(call, call.own_axis(number, x), first, ceil_div(end - first, step), step));
}

void translate_select(Call& call) {
  const int axis = call.own_axis(call.integer("dim"), call.self());
  const int64_t position = call.integer("index");
  call.give_view(select_rule(call, axis, position < 0 ? position + call.shape(call.self())[axis] : position));
}

void translate_split(Call& call) {
  const int axis = call.own_axis(call.integer("dim", 0), call.self());
  const int64_t size = call.shape(call.self())[axis];
  const Shape listed = call.has("split_sizes") ? call.integers("split_sizes") : Shape();
  const int64_t each = !listed.empty()      ? 0
                       : call.has("chunks") ? ceil_div(size, std::max<int64_t>(call.integer("chunks"), 1))
                                            : call.integer("split_size");
  size_t part = 0;
  for (int64_t first = 0; first < size; ++part) {
    const int64_t count = std::min(part < listed.size() ? listed[part] : each, size - first);
    call.give_view(slice_rule(call, axis, first, count), part);
    first += count;
  }
}

void translate_unbind(Call& call) {
  const int axis = call.own_axis(call.integer("dim", 0), call.self());
  for (int64_t part = 0; part < call.shape(call.self())[axis]; ++part) {
    call.give_view(select_rule(call, axis, part), part);
  }
}

void translate_join(Call& call, bool on_new_axis) {
  std::vector<Traced> parts = call.tensors("tensors");
  call.align(parts);
  const int64_t number = call.integer("dim", 0);
  const int axis =
      on_new_axis ? Call::axis(number, call.rank(parts[0]) + 1) : call.own_axis(number, parts[0]);
  std::vector<ValueId> values;
  for (const Traced& part : parts) {
    Shape shape = call.shape(part);
    if (on_new_axis) shape.insert(shape.begin() + axis, 1);
    values.push_back(reshape(call.graph(), part.value, shape));
  }
  const int batch_axis = parts[0].batch_axis;
  call.give(
      {concatenate(call.graph(), values, axis), batch_axis + (on_new_axis && batch_axis >= axis ? 1 : 0)});
}

void translate_difference(Call& call) {
  if (call.integer("n", 1) != 1) throw unsupported("only the first difference is supported");
  std::vector<Traced> parts{call.self()};
  if (call.has("prepend")) parts.insert(parts.begin(), call.tensor("prepend"));
  if (call.has("append")) parts.push_back(call.tensor("append"));
  call.align(parts);
  const int axis = call.own_axis(call.integer("dim", -1), parts[0]);
  std::vector<ValueId> values(parts.size());
  std::ranges::transform(parts, values.begin(), &Traced::value);
  Graph& graph = call.graph();
  const ValueId whole = concatenate(graph, values, axis);
  const int64_t count = graph.value(whole).shape[axis] - 1;
  const ValueId later = slice(graph, whole, axis, 1, count);
  const ValueId earlier = slice(graph, whole, axis, 0, count);
  call.give(is_boolean(call.result_facts()) ? pair(graph, Pairing::Xor, later, earlier)
                                            : add(graph, later, earlier, -1),
            parts[0]);
}

void translate_gated_unit(Call& call) {
  const Traced x = call.self();
  const int axis = call.own_axis(call.integer("dim", -1), x);
  const int64_t half = call.shape(x)[axis] / 2;
  Graph& graph = call.graph();
  const ValueId gate = apply(graph, slice(graph, x.value, axis, half, half), {Curve::Kind::Sigmoid});
  call.give(multiply(graph, slice(graph, x.value, axis, 0, half), gate), x);
}

void translate_repeat(Call& call) {
  const Shape counts = call.integers("repeats");
  std::vector<Traced> parts{call.self(), {filled(call.graph(), Shape(counts.size(), 1), 0)}};
  call.align(parts);
  Traced result = parts[0];
  for (int axis = 0; axis < std::ssize(counts); ++axis) {
    if (counts[axis] == 1) continue;
    Shape shape = call.shape(result);
    if (shape[call.own_axis(axis, result)] == 1) {
      shape[axis] = counts[axis];
      result.value = expand(call.graph(), result.value, shape);
      continue;
    }
    Shape copies = shape;
    copies.insert(copies.begin() + axis, 1);
    const ValueId single = reshape(call.graph(), result.value, copies);
    copies[axis] = counts[axis];
    const ValueId many = expand(call.graph(), single, copies);
    shape[axis] *= counts[axis];
    result.value = reshape(call.graph(), many, shape);
  }
  call.give(result);
}

// The modes that repeat the tensor's own elements, a position at a time.
ValueId pad_with_own(Graph& graph, ValueId input, int axis, int64_t before, int64_t after,
                     const std::string& mode) {
  if (mode != "reflect" && mode != "replicate" && mode != "circular") {
    throw unsupported("the mode " + in_quotes(mode) + " is not supported");
  }
  if (std::max(before, after) > kWidestRepeatedPad) {
    throw unsupported(fmt::format("it repeats more than {} positions", kWidestRepeatedPad));
  }
  const int64_t size = graph.value(input).shape[axis];
  const auto beyond = [&](int64_t at) {
    const int64_t edge = at < 0 ? 0 : size - 1;
    const int64_t wrapped = at < 0 ? at + size : at - size;
    return slice(graph, input, axis,
                 mode == "replicate" ? edge
                 : mode == "reflect" ? 2 * edge - at
                                     : wrapped,
                 1);
  };
  std::vector<ValueId> parts;
  for (int64_t at = -before; at < 0; ++at) parts.push_back(beyond(at));
  parts.push_back(input);
  for (int64_t at = size; at < size + after; ++at) parts.push_back(beyond(at));
  return concatenate(graph, parts, axis);
}

// Amounts come in pairs, from the last axis back. A negative one cuts.
void translate_pad(Call& call) {
  const Traced x = call.self();
  const Shape amounts = call.integers("pad");
  const std::string mode = call.text("mode", "constant");
  const float background = call.number("value", 0);
  Graph& graph = call.graph();
  ValueId value = x.value;
  Shape before(call.rank(x));
  Shape after(call.rank(x));
  for (int64_t pair = 0; 2 * pair + 1 < std::ssize(amounts); ++pair) {
    const int64_t low = amounts[2 * pair];
    const int64_t high = amounts[2 * pair + 1];
    if (low == 0 && high == 0) continue;
    const int axis = call.own_axis(-1 - pair, x);
    if (mode != "constant") {
      if (low < 0 || high < 0) throw unsupported("negative padding is supported only with a constant");
      value = pad_with_own(graph, value, axis, low, high, mode);
      continue;
    }
    before[axis] = std::max<int64_t>(low, 0);
    after[axis] = std::max<int64_t>(high, 0);
    value = slice(graph, value, axis, before[axis] - low,
                  call.shape(x)[axis] + low - before[axis] + high - after[axis]);
  }
  call.give(mode == "constant" ? pad(graph, value, before, after, background) : value, x);
}

}  // namespace

Translators region_translators() {
  Translators table{{"slice", translate_slice},
                    {"narrow", translate_slice},
                    {"select", translate_select},
                    {"split", translate_split},
                    {"split_with_sizes", translate_split},
                    {"chunk", translate_split},
                    {"unbind", translate_unbind},
                    {"repeat", translate_repeat},
                    {"diff", translate_difference},
                    {"glu", translate_gated_unit},
                    {"pad", translate_pad},
                    {"constant_pad_nd", translate_pad},
                    {"stack", [](Call& call) { translate_join(call, true); }}};
  table["cat"] = table["concat"] = table["concatenate"] = [](Call& call) { translate_join(call, false); };
  return table;
}

}  // namespace covey::torch
