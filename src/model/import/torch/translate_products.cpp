// Dense layers, products of activations, and attention.
#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "model/import/torch/call.h"

namespace covey::torch {
namespace {

// The matrix may be a parameter or its transpose. It is [outputs, inputs] if `by_output`, and else the
// reverse.
Traced dense(Call& call, Traced x, const char* matrix, bool by_output, ParameterId bias) {
  call.own_axis(-1, x);
  const ParameterId transposed = call.transposed_parameter(matrix);
  const bool is_transposed = call.graph().has_role(transposed, Parameter::Role::Trained) ||
                             call.graph().has_role(transposed, Parameter::Role::Frozen);
  const LayerWeights layer{is_transposed ? transposed : call.parameter(matrix), bias};
  const ValueId product = by_output != is_transposed ? linear(call.graph(), x.value, layer)
                                                     : transposed_linear(call.graph(), x.value, layer);
  return {.value = product, .batch_axis = x.batch_axis, .batch_outer = x.batch_outer};
}

bool is_weights(Call& call, const char* key, int rank) {
  const Traced tensor = call.tensor(key);
  return tensor.batch_axis == kNoAxis && call.graph().value(tensor.value).is_shared &&
         call.rank(tensor) == rank;
}

Traced contracted(const BatchRules& rules, std::vector<Traced> sides, const std::set<int>& axes) {
  rules.align(sides);
  return rules.reduced(sides[0], axes, false, [&](ValueId left, const std::vector<int>& chosen) {
    return contract(rules.graph(), left, sides[1].value, chosen);
  });
}

// By matmul's rules.
Traced product(Call& call, const char* left_key, const char* right_key) {
  Traced left = call.tensor(left_key);
  if (left.batch_axis != kNoAxis && is_weights(call, right_key, 2))
    return dense(call, left, right_key, false, kNoParameter);
  Traced right = call.tensor(right_key);
  require_fit(call.rank(left) > 0 && call.rank(right) > 0, "it multiplies a single number");
  const bool has_columns = call.rank(right) > 1;
  if (has_columns && call.rank(left) > 1) right = call.with_axis(right, call.rank(right) - 2);
  if (has_columns) left = call.with_axis(left, call.rank(left));
  return contracted(call, {left, right},
                    {std::max(call.rank(left), call.rank(right)) - (has_columns ? 2 : 1)});
}

void translate_add_matrix_product(Call& call, const char* left, const char* right) {
  const float own = call.number("beta", 1);
  const float factor = call.number("alpha", 1);
  if (own == 1 && factor == 1 && is_weights(call, right, 2) && is_weights(call, "self", 1) &&
      call.shape(call.self())[0] == call.shape(call.tensor(right))[1]) {
    return call.give(dense(call, call.tensor(left), right, false, call.parameter("self")));
  }
  const Traced scaled = call.scaled(product(call, left, right), factor);
  call.give(own == 0 ? scaled : call.plus(scaled, call.self(), own));
}

// A letter for each axis. Those under an ellipsis get digits, from the last back.
std::string without_ellipsis(std::string term, size_t hidden) {
  const size_t dots = term.find("...");
  if (dots != std::string::npos)
    term.replace(dots, 3, std::string("9876543210").substr(10 - std::min<size_t>(hidden, 10)));
  return term;
}

// With the axes in the order of `letters`, and size 1 on those that it lacks.
Traced in_order_of(const BatchRules& rules, const Traced& x, const std::string& own,
                   const std::string& letters) {
  std::vector<int> order;
  for (const char letter : letters) {
    if (own.find(letter) != std::string::npos) order.push_back(static_cast<int>(own.find(letter)));
  }
  if (std::ssize(order) != rules.rank(x) || own.size() != order.size())
    throw unsupported("its equation repeats a letter within a tensor");
  Traced result = rules.permuted(x, order);
  for (int place = 0; place < std::ssize(letters); ++place) {
    if (own.find(letters[place]) == std::string::npos) result = rules.with_axis(result, place);
  }
  return result;
}

void translate_einsum(Call& call) {
  std::string equation = call.text("equation", "");
  std::erase(equation, ' ');
  require_fit(equation.size() <= 200, "its equation is too long");
  std::vector<Traced> tensors = call.tensors("tensors");
  call.ignore({"path"});
  const size_t arrow = equation.find("->");
  std::vector<std::string> terms = split(equation.substr(0, arrow), ',');
  if (arrow == std::string::npos || terms.size() != tensors.size())
    throw unsupported("its equation must name its result's axes, after ->");
  size_t most_hidden = 0;
  for (size_t index = 0; index < terms.size(); ++index) {
    const size_t hidden = terms[index].find("...") == std::string::npos
                              ? 0
                              : call.rank(tensors[index]) + 3 - terms[index].size();
    terms[index] = without_ellipsis(terms[index], hidden);
    most_hidden = std::max(most_hidden, hidden);
  }
  std::string letters = without_ellipsis(equation.substr(arrow + 2), most_hidden);
  std::set<int> axes;
  for (const char letter : join(terms, "")) {
    if (letters.find(letter) != std::string::npos) continue;
    axes.insert(static_cast<int>(letters.size()));
    letters += letter;
  }
  for (size_t index = 0; index < terms.size(); ++index)
    tensors[index] = in_order_of(call, tensors[index], terms[index], letters);
  for (; tensors.size() > 2; tensors.pop_back())
    tensors.end()[-2] = call.times(tensors.end()[-2], tensors.back());
  call.give(tensors.size() == 1 ? call.summed(tensors[0], axes, false) : contracted(call, tensors, axes));
}

// As [heads, rows, columns], where all the `leading` axes are heads. Keys and values may serve several each.
ValueId by_head(Graph& graph, ValueId input, const Shape& leading) {
  const Shape shape = graph.value(input).shape;
  for (int axis = 0; axis < std::ssize(leading); ++axis) {
    if (shape[axis] == leading[axis]) continue;
    require_fit(leading[axis] % shape[axis] == 0, "its tensors differ in their number of heads");
    require_indexable({leading[axis], 64}, "the heads of an attention");
    std::vector<ResampleTerm> terms;
    for (int64_t head = 0; head < leading[axis]; ++head)
      terms.push_back({head, head / (leading[axis] / shape[axis])});
    input = resample(graph, input, axis, leading[axis], std::move(terms));
  }
  return reshape(graph, input, {element_count(leading), shape.end()[-2], shape.back()});
}

void translate_attention(Call& call) {
  call.ignore({"enable_gqa"});
  std::vector<Traced> parts{call.tensor("query"), call.tensor("key"), call.tensor("value")};
  if (call.has("attn_mask")) parts.push_back(call.tensor("attn_mask"));
  call.align(parts);
  for (const int axis : {-2, -1}) call.own_axis(axis, parts[0]);
  Graph& graph = call.graph();
  Shape shape = call.shape(parts[0]);
  const Shape leading(shape.begin(), shape.end() - 2);
  AttentionSettings settings{call.number("scale", 1 / std::sqrt(static_cast<float>(shape.back()))),
                             call.flag("is_causal", false), call.number("dropout_p", 0)};
  if (settings.dropout > 0 && parts[0].batch_axis == kNoAxis)
    throw unsupported("dropout on weights is not supported");
  if (parts.size() > 3) {
    const Shape mask = call.shape(parts[3]);
    const bool is_for_all = element_count({mask.begin(), mask.end() - 2}) == 1;
    settings.mask = by_head(graph, parts[3].value, is_for_all ? Shape() : leading);
    settings.mask_is_boolean = is_boolean(call.facts_of("attn_mask"));
  }
  const ValueId query = by_head(graph, parts[0].value, leading);
  const ValueId key = by_head(graph, parts[1].value, leading);
  shape.back() = call.shape(parts[2]).back();
  call.give(
      reshape(graph, attend(graph, query, key, by_head(graph, parts[2].value, leading), settings), shape),
      parts[0]);
}

}  // namespace

Translators product_translators() {
  Translators table{
      {"linear",
       [](Call& call) {
         call.give(dense(call, call.self(), "weight", true, call.optional_parameter("bias")));
       }},
      {"matmul", [](Call& call) { call.give(product(call, "self", "other")); }},
      {"mm", [](Call& call) { call.give(product(call, "self", "mat2")); }},
      {"addmm", [](Call& call) { translate_add_matrix_product(call, "mat1", "mat2"); }},
      {"baddbmm", [](Call& call) { translate_add_matrix_product(call, "batch1", "batch2"); }},
      {"einsum", translate_einsum},
      {"scaled_dot_product_attention", translate_attention},
  };
  table["bmm"] = table["mm"];
  return table;
}

}  // namespace covey::torch
