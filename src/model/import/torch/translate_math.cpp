// Activation functions and arithmetic.
#include <cmath>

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

// BatchNorm counts its batches by adding to an integer buffer in place.
bool counted(Call& call) {
  const ParameterId id = call.scope().parameter(call.self_name());
  if (!call.in_place() || !call.graph().has_role(id, Parameter::Role::OnHost)) return false;
  const Parameter& counter = call.graph().parameter(id);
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
  if (is_boolean(call.result_facts()))
    return call.give(call.paired(Pairing::Or, call.self(), call.operand("other")));
  if (call.has_plain_number("other"))
    return give_curve(call, {Curve::Kind::Affine, 1, factor * call.number("other")});
  call.give(call.plus(call.operand("self"), call.operand("other"), factor));
}

void translate_subtract_from(Call& call) {
  const float factor = -call.number("alpha", 1);
  if (call.has_plain_number("other"))
    return give_curve(call, {Curve::Kind::Affine, factor, call.number("other")});
  call.give(call.plus(call.operand("other"), call.self(), factor));
}

void translate_multiply(Call& call) {
  if (call.has_plain_number("other")) return give_curve(call, {Curve::Kind::Affine, call.number("other")});
  call.give(call.times(call.operand("self"), call.operand("other")));
}

void translate_divide(Call& call) {
  const std::string rounding = call.text("rounding_mode", "");
  const Traced quotient = call.paired(rounding == "floor" ? Pairing::FloorDivide : Pairing::Divide,
                                      call.operand("self"), call.operand("other"));
  call.give(rounding == "trunc" ? call.curved(quotient, {Curve::Kind::Truncate}) : quotient);
}

void translate_power(Call& call) {
  if (call.has_plain_number("exponent"))
    return give_curve(call, {Curve::Kind::Power, call.number("exponent")});
  call.give(call.paired(Pairing::Power, call.operand("self"), call.operand("exponent")));
}

void translate_clamp(Call& call) {
  if (!call.has("min", Argument::Kind::Tensors) && !call.has("max", Argument::Kind::Tensors)) {
    return give_curve(call,
                      {Curve::Kind::Clamp, call.number("min", -HUGE_VALF), call.number("max", HUGE_VALF)});
  }
  Traced x = call.self();
  for (const auto& [key, beyond] : {std::pair("min", Pairing::Less), {"max", Pairing::Greater}}) {
    if (call.has(key)) x = call.chosen(call.paired(beyond, x, call.operand(key)), call.operand(key), x);
  }
  call.give(x);
}

void translate_add_product(Call& call, bool divides) {
  const Traced left = call.tensor("tensor1");
  const Traced right = call.tensor("tensor2");
  call.give(call.plus(call.self(),
                      divides ? call.paired(Pairing::Divide, left, right) : call.times(left, right),
                      call.number("value", 1)));
}

// Casts to integers cut the fraction off. Every tensor is float32 underneath.
void translate_cast(Call& call) {
  call.ignore({"dtype", "device", "layout", "pin_memory", "non_blocking", "memory_format", "other"});
  const ElementType from = call.self_facts().type;
  const ElementType to = call.result_facts().type;
  const bool copies = call.flag("copy", false);
  if (from == to && !copies) return call.give_self();
  if (is_boolean(call.self_facts())) return call.give(call.self());
  if (is_boolean(call.result_facts()))
    return call.give(call.paired(Pairing::Unequal, call.self(), call.scalar(0)));
  if (from != to && to.bytes < 4) throw unsupported("a cast to " + to_string(to) + " is not supported");
  if (from.is_real() && !to.is_real()) return give_curve(call, {Curve::Kind::Truncate});
  call.give(call.self());
}

// One slope, or one for each channel.
void translate_prelu(Call& call) {
  Graph& graph = call.graph();
  const Traced x = call.self();
  const ValueId slopes = call.tensor("weight").value;
  Shape shape(call.rank(x), 1);
  if (graph.value(slopes).width() > 1) shape[call.own_axis(1, x)] = graph.value(slopes).width();
  call.give(prelu(graph, x.value, reshape(graph, slopes, shape)), x);
}

// The mask of stochastic depth. In evaluation it is its own mean, so that the model's rescaling cancels.
void translate_bernoulli(Call& call) {
  const Traced like = call.self();
  if (like.batch_axis == kNoAxis) throw unsupported("random draws are supported only for each example");
  const float kept = call.number("p", call.in_place() ? std::optional(0.5F) : std::nullopt);
  const ValueId mask = dropout(call.graph(), filled(call.graph(), call.shape(like), kept), 1 - kept);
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
      {"rsub", translate_subtract_from},
      {"mul", translate_multiply},
      {"div", translate_divide},
      {"pow", translate_power},
      {"clamp", translate_clamp},
      {"addcmul", [](Call& call) { translate_add_product(call, false); }},
      {"addcdiv", [](Call& call) { translate_add_product(call, true); }},
      {"mish", [](Call& call) { call.give(mish(call.graph(), call.self().value), call.self()); }},
      {"selu", [](Call& call) { call.give(selu(call.graph(), call.self().value), call.self()); }},
      {"prelu", translate_prelu},
      {"bernoulli", translate_bernoulli},
      {"to", translate_cast},
      {"type_as", translate_cast},
  };
#define COVEY_NAMED_CURVE(kind, name, ...) {name, {Curve::Kind::kind}},
  std::map<std::string, Curve> plain{{"relu6", {Curve::Kind::Hardtanh, 0, 6}},
                                     {"neg", {Curve::Kind::Affine, -1}},
                                     COVEY_CURVES(COVEY_NAMED_CURVE)};
  plain.erase("");
  for (const auto& entry : plain) {
    table[entry.first] = [curve = entry.second](Call& call) { give_curve(call, curve); };
  }
  for (const auto& entry : curves_with_settings()) {
    table[entry.first] = [curve_of = entry.second](Call& call) { give_curve(call, curve_of(call)); };
  }
  table["clip"] = table["clamp_min"] = table["clamp_max"] = table["clamp"];
  table["true_divide"] = table["div"];
  return table;
}

}  // namespace covey::torch
