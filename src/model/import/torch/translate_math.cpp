// Activation functions, arithmetic and sums.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "model/import/torch/call.h"

namespace covey::torch {
namespace {

void give_curve(Call& call, const Curve& curve) {
  const Traced x = call.self();
  Traced result{apply(call.graph(), x.value, curve), x.batch_axis};
  if (curve.kind == Curve::Kind::Sigmoid) result.logits = x.value;
  const bool clamps = curve.kind == Curve::Kind::Clamp || curve.kind == Curve::Kind::Hardtanh;
  if (result.logits || (clamps && call.scope().holds_probabilities(x.value))) {
    call.scope().mark_probabilities(result.value);
  }
  call.give(result);
}

void translate_softmax(Call& call, bool logarithm) {
  const Traced x = call.self();
  call.ignore({"dtype"});
  const int axis = call.own_axis(call.integer("dim"), x);
  if (call.shape(x)[axis] == 1) {
    call.warn(fmt::format(
        "a softmax over axis {} of shape {} is a constant, and passes no gradient; check its `dim`", axis,
        to_string(call.exported_shape(x))));
  }
  const ValueId result = softmax(call.graph(), x.value, axis, logarithm);
  if (!logarithm) call.scope().mark_probabilities(result);
  call.give({result, x.batch_axis, {}, !logarithm});
}

std::vector<Traced> operands(Call& call) {
  std::vector<Traced> pair{call.self(), call.tensor("other")};
  call.align(pair);
  return pair;
}

// BatchNorm counts its batches by adding to an integer buffer in place.
bool counted(Call& call) {
  const ParameterId id = call.scope().parameter(call.self_name());
  if (!call.in_place() || !call.graph().has_role(id, Parameter::Role::OnHost)) return false;
  const Parameter& counter = call.graph().parameters()[id];
  if (counter.type != ElementType{ElementType::Kind::Signed, 8} || element_count(counter.shape) != 1 ||
      call.integer("other") != 1) {
    return false;
  }
  call.scope().tick(id, 1);
  call.give_self();
  return true;
}

void translate_add(Call& call, float sign) {
  if (sign > 0 && counted(call)) return;
  const float factor = sign * call.number("alpha", 1);
  if (!call.has("other", Argument::Kind::Tensors)) {
    return give_curve(call, {Curve::Kind::Affine, 1, factor * call.number("other")});
  }
  const std::vector<Traced> pair = operands(call);
  call.give(add(call.graph(), pair[0].value, pair[1].value, factor), pair[0]);
}

void translate_multiply(Call& call, bool divides) {
  if (!call.has("other", Argument::Kind::Tensors)) {
    return give_curve(call, {Curve::Kind::Affine, divides ? 1 / call.number("other") : call.number("other")});
  }
  const std::vector<Traced> pair = operands(call);
  const ValueId right =
      divides ? apply(call.graph(), pair[1].value, {Curve::Kind::Power, -1}) : pair[1].value;
  call.give(multiply(call.graph(), pair[0].value, right), pair[0]);
}

// `reduce` leaves the axes with size 1.
void translate_reduction(Call& call, const std::function<ValueId(ValueId, const std::vector<int>&)>& reduce) {
  const Traced x = call.self();
  call.ignore({"dtype"});
  Shape numbers = call.has("dim") ? call.integers("dim") : Shape();
  if (numbers.empty()) {
    numbers.resize(call.rank(x));
    std::iota(numbers.begin(), numbers.end(), 0);
  }
  std::set<int, std::greater<>> axes;
  for (const int64_t number : numbers) axes.insert(call.own_axis(number, x));
  Traced result{reduce(x.value, {axes.begin(), axes.end()}), x.batch_axis};
  Shape shape = call.shape(result);
  for (const int axis : call.flag("keepdim", false) ? decltype(axes)() : axes) {
    shape.erase(shape.begin() + axis);
    if (axis < result.batch_axis) --result.batch_axis;
  }
  call.give(reshape(call.graph(), result.value, shape), result);
}

void translate_sum(Call& call, bool mean) {
  translate_reduction(call, [&](ValueId input, const std::vector<int>& axes) {
    return sum(call.graph(), input, axes, mean);
  });
}

// As a pool over the whole axis. The first of equal values gets the gradient, and positions are not returned.
void translate_max(Call& call) {
  if (call.has("other")) throw unsupported("the maximum of two tensors is not supported");
  Graph& graph = call.graph();
  translate_reduction(call, [&](ValueId input, const std::vector<int>& axes) {
    for (const int axis : axes) {
      Shape shape = graph.value(input).shape;
      const Shape rows{element_count({shape.begin(), shape.begin() + axis}), std::exchange(shape[axis], 1),
                       element_count({shape.begin() + axis + 1, shape.end()})};
      input = reshape(graph, max_pool(graph, reshape(graph, input, rows), {rows[1]}, {}), shape);
    }
    return input;
  });
}

// Casts to integers cut the fraction off. Every tensor is float32 underneath.
void translate_cast(Call& call) {
  call.ignore({"dtype", "device", "layout", "pin_memory", "non_blocking", "memory_format", "other"});
  const ElementType from = call.self_facts().type;
  const ElementType to = call.result_facts().type;
  const bool copies = call.flag("copy", false);
  if (from == to && !copies) return call.give_self();
  if (from != to && to.bytes < 4) throw unsupported("a cast to " + to_string(to) + " is not supported");
  if (from.is_real() && !to.is_real()) return give_curve(call, {Curve::Kind::Truncate});
  call.give(call.self());
}

void translate_mish(Call& call) {
  const Traced x = call.self();
  const ValueId soft = apply(call.graph(), x.value, {Curve::Kind::Softplus, 1, 20});
  call.give(multiply(call.graph(), x.value, apply(call.graph(), soft, {Curve::Kind::Tanh})), x);
}

void translate_selu(Call& call) {
  const ValueId elu = apply(call.graph(), call.self().value, {Curve::Kind::Elu, 1.67326324F});
  call.give(apply(call.graph(), elu, {Curve::Kind::Affine, 1.05070099F}), call.self());
}

// One slope, or one for each channel.
void translate_prelu(Call& call) {
  Graph& graph = call.graph();
  const Traced x = call.self();
  const ValueId slopes = call.tensor("weight").value;
  Shape shape(call.rank(x), 1);
  if (graph.value(slopes).width() > 1) shape[call.own_axis(1, x)] = graph.value(slopes).width();
  const ValueId positive = relu(graph, x.value);
  call.give(
      add(graph, positive, multiply(graph, add(graph, x.value, positive, -1), reshape(graph, slopes, shape))),
      x);
}

void translate_variance(Call& call, bool root) {
  Graph& graph = call.graph();
  translate_reduction(call, [&](ValueId input, const std::vector<int>& axes) {
    const ValueId distances = add(graph, input, sum(graph, input, axes, true), -1);
    const ValueId squares = sum(graph, multiply(graph, distances, distances), axes, false);
    const int count = graph.value(input).width() / graph.value(squares).width();
    const float correction = call.number("correction", call.flag("unbiased", true) ? 1 : 0);
    const ValueId variance =
        apply(graph, squares, {Curve::Kind::Affine, 1 / (static_cast<float>(count) - correction)});
    return root ? apply(graph, variance, {Curve::Kind::Power, 0.5F}) : variance;
  });
}

// The mask of stochastic depth. In evaluation it is its own mean, so that the model's rescaling cancels.
void translate_bernoulli(Call& call) {
  const Traced like = call.self();
  if (like.batch_axis == kNoAxis) throw unsupported("random draws are supported only for each example");
  const float kept = call.number("p", call.in_place() ? std::optional(0.5F) : std::nullopt);
  const ValueId mask = dropout(call.graph(), call.scope().constant(call.shape(like), kept).value, 1 - kept);
  call.give(mask, like);
}

std::map<std::string, std::function<Curve(Call&)>> curves_with_settings() {
  return {
      {"leaky_relu",
       [](Call& call) {
         return Curve{Curve::Kind::LeakyRelu, call.number("negative_slope", 0.01F)};
       }},
      {"hardtanh",
       [](Call& call) {
         return Curve{Curve::Kind::Hardtanh, call.number("min_val", -1), call.number("max_val", 1)};
       }},
      {"clamp",
       [](Call& call) {
         return Curve{Curve::Kind::Clamp, call.number("min", -HUGE_VALF), call.number("max", HUGE_VALF)};
       }},
      {"elu",
       [](Call& call) {
         return Curve{Curve::Kind::Elu, call.number("alpha", 1)};
       }},
      {"softplus",
       [](Call& call) {
         return Curve{Curve::Kind::Softplus, call.number("beta", 1), call.number("threshold", 20)};
       }},
      {"gelu",
       [](Call& call) {
         return Curve{call.text("approximate", "none") == "tanh" ? Curve::Kind::GeluTanh : Curve::Kind::Gelu};
       }},
      {"pow",
       [](Call& call) {
         return Curve{Curve::Kind::Power, call.number("exponent")};
       }},
      {"rsub",
       [](Call& call) {
         return Curve{Curve::Kind::Affine, -call.number("alpha", 1), call.number("other")};
       }},
  };
}

}  // namespace

Translators math_translators() {
  Translators table{
      {"relu", [](Call& call) { call.give(relu(call.graph(), call.self().value), call.self()); }},
      {"softmax", [](Call& call) { translate_softmax(call, false); }},
      {"log_softmax", [](Call& call) { translate_softmax(call, true); }},
      {"add", [](Call& call) { translate_add(call, 1); }},
      {"sub", [](Call& call) { translate_add(call, -1); }},
      {"mul", [](Call& call) { translate_multiply(call, false); }},
      {"div", [](Call& call) { translate_multiply(call, true); }},
      {"sum", [](Call& call) { translate_sum(call, false); }},
      {"mean", [](Call& call) { translate_sum(call, true); }},
      {"var", [](Call& call) { translate_variance(call, false); }},
      {"std", [](Call& call) { translate_variance(call, true); }},
      {"mish", translate_mish},
      {"selu", translate_selu},
      {"prelu", translate_prelu},
      {"bernoulli", translate_bernoulli},
      {"max", translate_max},
      {"amax", translate_max},
      {"to", translate_cast},
      {"type_as", translate_cast},
  };
  const std::map<std::string, Curve> plain{{"relu6", {Curve::Kind::Hardtanh, 0, 6}},
                                           {"silu", {Curve::Kind::Silu}},
                                           {"tanh", {Curve::Kind::Tanh}},
                                           {"sigmoid", {Curve::Kind::Sigmoid}},
                                           {"hardswish", {Curve::Kind::Hardswish}},
                                           {"hardsigmoid", {Curve::Kind::Hardsigmoid}},
                                           {"exp", {Curve::Kind::Exp}},
                                           {"log", {Curve::Kind::Log}},
                                           {"abs", {Curve::Kind::Abs}},
                                           {"neg", {Curve::Kind::Affine, -1}},
                                           {"square", {Curve::Kind::Power, 2}},
                                           {"sqrt", {Curve::Kind::Power, 0.5F}},
                                           {"rsqrt", {Curve::Kind::Power, -0.5F}},
                                           {"reciprocal", {Curve::Kind::Power, -1}}};
  for (const auto& entry : plain) {
    table[entry.first] = [curve = entry.second](Call& call) { give_curve(call, curve); };
  }
  for (const auto& entry : curves_with_settings()) {
    table[entry.first] = [curve_of = entry.second](Call& call) { give_curve(call, curve_of(call)); };
  }
  table["clip"] = table["clamp_min"] = table["clamp_max"] = table["clamp"];
  return table;
}

}  // namespace covey::torch
