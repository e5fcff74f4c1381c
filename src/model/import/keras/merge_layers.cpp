// Layers that merge tensors, and the arithmetic of keras.ops.
#include <algorithm>

#include "model/import/keras/layer.h"

namespace covey::keras {
namespace {

using Joining = std::function<ValueId(Graph&, ValueId, ValueId)>;

Joining by_pairing(Pairing pairing) {
  return [=](Graph& graph, ValueId left, ValueId right) { return pair(graph, pairing, left, right); };
}

Joining by_adding(float factor) {
  return [=](Graph& graph, ValueId left, ValueId right) { return add(graph, left, right, factor); };
}

int largest_rank(const Layer& layer, const Results& tensors) {
  int rank = 0;
  for (const Tensor& tensor : tensors) rank = std::max(rank, layer.rank(tensor));
  return rank;
}

ValueId merged(Layer& layer, const Joining& join) {
  const Results inputs = layer.inputs();
  const int rank = largest_rank(layer, inputs);
  ValueId result = with_rank(layer.graph(), inputs.at(0).value, rank);
  for (size_t next = 1; next < inputs.size(); ++next)
    result = join(layer.graph(), result, with_rank(layer.graph(), inputs[next].value, rank));
  return result;
}

Results translate_average(Layer& layer) {
  const Results inputs = layer.inputs();
  return {{apply(layer.graph(), merged(layer, by_adding(1)),
                 {Curve::Kind::Affine, 1 / static_cast<float>(inputs.size())})}};
}

Results translate_concatenate(Layer& layer) {
  const Results inputs = layer.inputs();
  std::vector<ValueId> values;
  for (const Tensor& input : inputs) {
    require_fit(layer.rank(input) == layer.rank(inputs[0]), "its tensors differ in their number of axes");
    values.push_back(input.value);
  }
  return {{concatenate(layer.graph(), values, Layer::axis(layer.setting("axis"), layer.rank(inputs.at(0))))}};
}

Results translate_stack(Layer& layer) {
  std::vector<ValueId> values;
  const Results inputs = layer.inputs();
  Shape shape = layer.shape(inputs.at(0));
  const int axis = Layer::axis(layer.setting("axis"), static_cast<int>(shape.size()) + 1);
  shape.insert(shape.begin() + axis, 1);
  for (const Tensor& input : inputs) values.push_back(reshape(layer.graph(), input.value, shape));
  return {{concatenate(layer.graph(), values, axis)}};
}

Results translate_dot(Layer& layer) {
  Graph& graph = layer.graph();
  const Results inputs = layer.inputs();
  const Json& axes = layer.setting("axes");
  Shape shape;
  std::vector<ValueId> sides;
  for (size_t side = 0; side < 2; ++side) {
    const int rank = layer.rank(inputs.at(side));
    ValueId value =
        moved(graph, inputs[side].value, Layer::axis(axes.is_array() ? axes.at(side) : axes, rank), rank - 1);
    const Shape own = graph.value(value).shape;
    shape.insert(shape.end(), own.begin(), own.end() - 1);
    const int64_t rows = element_count(own) / own.back();
    value = reshape(graph, value, {side == 0 ? rows : 1, side == 0 ? 1 : rows, own.back()});
    if (layer.flag("normalize")) value = unit_length(graph, value, {2}, 1e-7F);
    sides.push_back(value);
  }
  return {{reshape(graph, contract(graph, sides[0], sides[1], {2}), shape.empty() ? Shape{1} : shape)}};
}

Results translate_arithmetic(Layer& layer, const Joining& join, bool multiplies) {
  const Json both{layer.argument(0, "x1"), layer.argument(1, "x2")};
  const int rank = largest_rank(layer, layer.tensors_in(both));
  if (const Results tensors = layer.tensors_in(both); tensors.size() == 1)
    layer.note_scaling(tensors[0], both[both[0].contains("tensor") ? 1 : 0], multiplies);
  const ValueId left = layer.operand(both[0], rank);
  return {{join(layer.graph(), left, layer.operand(both[1], rank))}};
}

Results translate_sum(Layer& layer, bool mean) {
  const Tensor x = layer.input();
  const std::vector<int> axes = layer.axes("axis", layer.rank(x));
  Shape shape = layer.shape(x);
  for (size_t index = axes.size(); index-- > 0;) shape.erase(shape.begin() + axes[index]);
  const ValueId total = sum(layer.graph(), x.value, axes, mean);
  return {{layer.flag("keepdims") ? total : reshape(layer.graph(), total, shape)}};
}

Results translate_axis_of_one(Layer& layer, bool adds) {
  const Tensor x = layer.input();
  Shape shape = layer.shape(x);
  const auto place = shape.begin() + Layer::axis(layer.setting("axis"), layer.rank(x) + (adds ? 1 : 0));
  adds ? shape.insert(place, 1) : shape.erase(place);
  return {{reshape(layer.graph(), x.value, shape)}};
}

// By whole numbers, slices that go forwards, None and an ellipsis.
Results translate_get_item(Layer& layer) {
  const Tensor x = layer.input();
  const Json& given = layer.argument(1, "key");
  Json keys = given.contains("class_name") && given["class_name"] == "__tuple__"
                  ? given.at("config").at("value")
                  : given;
  if (!keys.is_array()) keys = Json::array({keys});
  Shape sizes = layer.shape(x);
  const auto is = [](const Json& key, const char* kind) {
    return key.contains("class_name") && key["class_name"] == kind;
  };
  const Json whole{{"class_name", "__slice__"},
                   {"config", {{"start", nullptr}, {"stop", nullptr}, {"step", nullptr}}}};
  auto rest =
      std::find_if(keys.begin(), keys.end(), [&](const Json& key) { return is(key, "__ellipsis__"); });
  if (rest != keys.end()) rest = keys.erase(rest);
  const auto stated = std::count_if(keys.begin(), keys.end(), [](const Json& key) { return !key.is_null(); });
  keys.insert(rest, std::max<int64_t>(0, std::ssize(sizes) + 1 - stated), whole);
  require_fit(keys[0] == whole && stated <= std::ssize(sizes) + 1,
              "it must take the whole batch, and have no more indices than axes");
  ValueId value = x.value;
  Shape shape;
  keys.erase(0);
  for (int axis = 0; const Json& key : keys) {
    if (key.is_null()) {
      shape.push_back(1);
      continue;
    }
    const int64_t size = sizes[axis];
    const auto bound = [&](const Json& number, int64_t fallback) {
      return number.is_null()
                 ? fallback
                 : std::clamp<int64_t>(number < 0 ? number.get<int64_t>() + size : number.get<int64_t>(), 0,
                                       size);
    };
    const Json range =
        key.is_number() ? Json{{"start", key}, {"stop", bound(key, 0) + 1}, {"step", 1}} : key.at("config");
    const int64_t first = bound(range.at("start"), 0);
    const int64_t step = range.at("step").is_null() ? 1 : std::min(range["step"].get<int64_t>(), size);
    require_fit(step >= 1 && bound(range.at("stop"), size) > first, "its slice is empty, or goes backwards");
    const int64_t count = (bound(range["stop"], size) - first + step - 1) / step;
    value = slice(layer.graph(), value, axis++, first, count, step);
    if (!key.is_number()) shape.push_back(count);
  }
  return {{reshape(layer.graph(), value, shape)}};
}

}  // namespace

Translators merge_translators() {
  Translators table{{"Average", {translate_average, Masks::Refuses}},
                    {"Concatenate", {translate_concatenate, Masks::Refuses}},
                    {"Dot", {translate_dot}},
                    {"ops.Concatenate", {translate_concatenate}},
                    {"ops.Stack", {translate_stack}},
                    {"ops.Mean", {[](Layer& layer) { return translate_sum(layer, true); }}},
                    {"ops.Sum", {[](Layer& layer) { return translate_sum(layer, false); }}},
                    {"ops.ExpandDims", {[](Layer& layer) { return translate_axis_of_one(layer, true); }}},
                    {"ops.Squeeze", {[](Layer& layer) { return translate_axis_of_one(layer, false); }}},
                    {"ops.GetItem", {translate_get_item}}};
  std::map<std::string, Joining> joinings{{"Add", by_adding(1)},
                                          {"Subtract", by_adding(-1)},
                                          {"Multiply", multiply},
                                          {"Maximum", by_pairing(Pairing::Maximum)},
                                          {"Minimum", by_pairing(Pairing::Minimum)}};
  for (const auto& entry : joinings)
    table[entry.first] = {[join = entry.second](Layer& layer) { return Results{{merged(layer, join)}}; },
                          Masks::Refuses};
  joinings["Divide"] = joinings["TrueDivide"] = by_pairing(Pairing::Divide);
  joinings["NotEqual"] = by_pairing(Pairing::Unequal);
  for (const auto& entry : joinings)
    table["ops." + entry.first] = {[entry](Layer& layer) {
      return translate_arithmetic(layer, entry.second, entry.first == "Multiply");
    }};
  return table;
}

}  // namespace covey::keras
