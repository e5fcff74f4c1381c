// LSTM, GRU and plain recurrent layers, and their cells.
#include <algorithm>

#include "model/import/torch/call.h"

namespace covey::torch {
namespace {

// As [layers, hidden]. A state that is the same for every example may have been given no batch axis, or with
// as many layers as examples, the wrong one.
ValueId layers_of_state(Call& call, const Traced& state, int64_t layers) {
  Graph& graph = call.graph();
  const bool is_repeated =
      call.rank(state) == 3 && graph.value(state.value).is_shared && call.is_repeated(state, 1);
  if (!is_repeated && (call.rank(state) != 3 || state.batch_axis != 1)) {
    throw mixes_examples(fmt::format("its first state, of shape {}, does not have the batch second",
                                     to_string(call.exported_shape(state))));
  }
  const int64_t hidden = call.shape(state)[2];
  return reshape(graph, expand(graph, slice(graph, state.value, 1, 0, 1), {layers, 1, hidden}),
                 {layers, hidden});
}

ValueId side_by_side(Graph& graph, const std::vector<ValueId>& parts, int axis) {
  return parts.size() == 1 ? parts[0] : concatenate(graph, parts, axis);
}

void translate_layers(Call& call, Cell cell) {
  Graph& graph = call.graph();
  const Traced x = call.self();
  const int batch_axis = call.flag("batch_first", false) ? 0 : 1;
  const Shape shape = call.shape(x);
  if (shape.size() != 3 || x.batch_axis != batch_axis || shape[batch_axis] != 1) {
    throw mixes_examples(
        fmt::format("its input of shape {} does not have the batch alone on axis {}; check batch_first",
                    to_string(call.exported_shape(x)), batch_axis));
  }
  const int64_t positions = shape[1 - batch_axis];
  const int directions = call.flag("bidirectional", false) ? 2 : 1;
  const int64_t walks = call.integer("num_layers") * directions;
  const bool has_biases = call.flag("has_biases", true);
  const std::vector<ParameterId> weights = call.parameters("params");
  if (std::ssize(weights) != walks * (has_biases ? 4 : 2)) throw unsupported("proj_size is not supported");
  call.ignore({"train"});
  const float rate = call.number("dropout") > 0 && is_training(call, "train") ? call.number("dropout") : 0;

  std::vector<ValueId> first_states;
  for (const Traced& state : call.tensors("hx")) first_states.push_back(layers_of_state(call, state, walks));
  const int64_t hidden = graph.value(first_states[0]).shape[1];
  const ValueId initial = side_by_side(graph, first_states, 1);
  const int64_t state_width = graph.value(initial).shape[1];

  ValueId sequence = reshape(graph, x.value, {positions, shape[2]});
  std::vector<ValueId> last_states;
  for (auto own = weights.begin(); own != weights.end();) {
    if (own != weights.begin()) sequence = dropout(graph, sequence, rate);
    std::vector<ValueId> outputs;
    for (int direction = 0; direction < directions; ++direction, own += has_biases ? 4 : 2) {
      const RecurrentLayer layer{cell,
                                 {own[0], has_biases ? own[2] : kNoParameter},
                                 {own[1], has_biases ? own[3] : kNoParameter},
                                 direction == 1};
      const ValueId start =
          reshape(graph, slice(graph, initial, 0, std::ssize(last_states), 1), {state_width});
      const ValueId states = recur(graph, sequence, start, layer);
      outputs.push_back(slice(graph, states, 1, 0, hidden));
      last_states.push_back(slice(graph, states, 0, layer.is_reversed ? 0 : positions - 1, 1));
    }
    sequence = side_by_side(graph, outputs, 1);
  }
  call.give_result(0, {call.with_axis({sequence}, batch_axis).value, batch_axis});
  const ValueId last = reshape(graph, side_by_side(graph, last_states, 0), {walks, 1, state_width});
  for (int64_t part = 0; part < std::ssize(first_states); ++part) {
    call.give_result(1 + part, {slice(graph, last, 2, part * hidden, hidden), 1});
  }
}

void translate_cell(Call& call, Cell cell) {
  Graph& graph = call.graph();
  std::vector<Traced> parts = call.tensors("hx");
  parts.push_back(batch_first(call, 2, 2));
  call.align(parts);
  const ValueId input = parts.back().value;
  parts.pop_back();
  std::vector<ValueId> values(parts.size());
  std::ranges::transform(parts, values.begin(), &Traced::value);
  const ValueId before = side_by_side(graph, values, 1);
  const Shape shape = graph.value(before).shape;
  if (shape[0] != 1 || graph.value(input).shape[0] != 1)
    throw mixes_examples("it needs the batch alone on its first axis");
  const RecurrentLayer layer{cell,
                             {call.parameter("w_ih"), call.optional_parameter("b_ih")},
                             {call.parameter("w_hh"), call.optional_parameter("b_hh")}};
  const ValueId state = recur(graph, input, reshape(graph, before, {shape[1]}), layer);
  const int64_t hidden = shape[1] / std::ssize(parts);
  for (int64_t part = 0; part < std::ssize(parts); ++part)
    call.give_result(part, {slice(graph, state, 1, part * hidden, hidden), 0});
}

}  // namespace

Translators recurrent_translators() {
  Translators table;
  for (const auto& entry : std::map<std::string, Cell>{
           {"lstm", Cell::Lstm}, {"gru", Cell::Gru}, {"rnn_tanh", Cell::Tanh}, {"rnn_relu", Cell::Relu}}) {
    table[entry.first] = [cell = entry.second](Call& call) { translate_layers(call, cell); };
    table[entry.first + "_cell"] = [cell = entry.second](Call& call) { translate_cell(call, cell); };
  }
  return table;
}

}  // namespace covey::torch
