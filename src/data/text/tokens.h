// Turns texts into rows of token ids.
#pragma once

#include "data/text/texts.h"

namespace covey {

// Ids are those of TensorFlow Federated: 0 pads, the vocabulary counts from 1, and after it come the unknown
// token and a text's start and end.
constexpr int kMarkTokens = 4;

// With no labels, or with LEAF's next characters, the labels are tokens too. The vocabulary is the rules'
// own, or else the commonest tokens of these texts; the split's reading has it.
Split to_tokens(Texts texts, const TextRules& rules, const std::string& origin);

}  // namespace covey
