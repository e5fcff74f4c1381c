// From a row of tokens, of which there are `tokens` in all, to the logits at each position.
#pragma once

#include "model/graph.h"

namespace covey {

ValueId char_lstm(Graph& graph, ValueId x, int tokens, int outputs);
ValueId word_lstm(Graph& graph, ValueId x, int tokens, int outputs);
ValueId word_transformer(Graph& graph, ValueId x, int tokens, int outputs);

}  // namespace covey
