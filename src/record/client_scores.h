// The text of clients.csv.
#pragma once

#include "federation/score.h"

namespace covey {

// A row for each client, and a column for each split and metric. Empty if no client was scored by name.
std::string client_scores_csv(const Evaluation& scores);

}  // namespace covey
