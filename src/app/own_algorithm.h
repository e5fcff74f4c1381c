// Opens the class that a job names as its algorithm.
#pragma once

#include <nlohmann/json.hpp>

#include "federation/client_store.h"
#include "job/job.h"
#include "model/graph.h"

namespace covey {

// Finds which hooks it has, and gives the job a way to call them. It does nothing for an algorithm by name.
// Throws bad input if the class is not sound, or cannot run where the job does.
void open_own_algorithm(Job& job);

// Its clients' hooks as a `TracedRule`. Their loss reads so many `facts`, and these of the server's vectors.
// Throws Unsupported if no such rule does what they do.
std::string trace_rule(const Job& job, const Graph& graph, int facts = 0,
                       const std::vector<std::string>& shared = {});

// What each client keeps, where PyTorch runs the hooks.
std::vector<TensorInfo> own_state_layout(const Job& job, const Graph& graph);

}  // namespace covey
