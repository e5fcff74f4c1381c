// Losses made of the graph's own ops.
#pragma once

#include "model/ops.h"

namespace covey {

struct LabelRules {
  ParameterId weights = kNoParameter;  // of the classes
  float smoothing = 0;
  float ignored = -100;
};

// Cross-entropy along the logits' last axis, which the labels lack. That axis becomes what is `Tallied`.
ValueId label_loss(Graph& graph, ValueId logits, ValueId labels, const LabelRules& rules);

// From those to their mean over all positions and examples.
Objective mean_of_tallies(Graph& graph, ValueId tallied);

// The same two at once, for batches of up to `batch`. Where a dense layer has made the logits and they are
// many, it makes them again a few positions at a time, so that they are never all held.
Objective cross_entropy(Graph& graph, ValueId logits, ValueId labels, const LabelRules& rules, int batch);

// What a sum of losses is divided by. A batch in which no label counts then has no gradient.
ValueId as_divisor(Graph& graph, ValueId total_weight);

// Of each logit. The weight, of targets that are 1, broadcasts.
ValueId binary_loss(Graph& graph, ValueId logits, ValueId targets, std::optional<ValueId> positive_weight);

// The mean of that, with its hits.
Objective weighted_binary_objective(Graph& graph, ValueId logits, ValueId targets, float positive_weight);

Objective squared_error_objective(Graph& graph, ValueId outputs, ValueId targets);

// For any loss of the batch, which then counts once for each example. Hits are taken from `scored`, if given.
Objective objective_of(Graph& graph, ValueId loss, std::optional<ValueId> scored);

}  // namespace covey
