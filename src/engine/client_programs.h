// The instructions that carry out a `ClientRule`, before a client's first step and after its last.
#pragma once

#include "engine/plan.h"

namespace covey {

// Adds them, and those for personal tensors, to a plan that has its layout and the handling of its weights.
void add_client_programs(Plan& plan, const ClientRule& rule);

// An offset is a pull towards (the global weights - offset / pull), so a product can still take its own step.
// Where there is no pull, that takes one too weak to move any float.
float pull_under(const ClientRule& rule, double pull);

// The same plan for the client's other turn, in which it trains its own model.
Plan for_own_model(Plan plan);

// Adds only the loading of a client's own model, or by its numbers the global one.
void add_own_model_loading(Plan& plan, const ClientRule& rule);

// Where a loss finds the client's facts among its numbers.
int64_t facts_offset(const ClientRule& rule);

// Fills in what those instructions read from `Space::Numbers`.
void write_numbers(const ClientNumbers& first, const ClientRule& rule, const ClientFacts& facts,
                   std::span<float> numbers);

}  // namespace covey
