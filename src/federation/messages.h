// What the clients of a user's algorithm tell its server: tensors named PART/TENSOR, or PART alone.
#pragma once

#include "federation/algorithm.h"
#include "federation/traced_rule.h"

namespace covey {

// The part along which the model moves, unless a hook says otherwise.
constexpr const char* kUpdatePart = "update/";

ClientFacts facts_of(const RoundRequest& request, const ClientReport& report);

// Under a traced rule a client sends one update, and each part of its message is a multiple of that, plus
// vectors that the server has. `updates` is, for each part, the sum of those multiples; `clients` are summed
// by `shares`.
Tensors traced_messages(const TracedRule& rule, GlobalModel& model,
                        const std::function<Tensors(int part)>& updates, std::span<const ClientFacts> clients,
                        std::span<const double> shares);

// What the update is multiplied by in one part.
double multiple_of_update(const Combination& part, const ClientFacts& facts);

// Throws bad input if the messages of two clients have other tensors.
void add_message(Tensors& sum, const Tensors& message, double factor);

void scale_floats(Tensors& tensors, double factor);

// Only those that the optimisers train.
Tensors parameters_of(const Tensors& tensors, const GlobalModel& model);

}  // namespace covey
