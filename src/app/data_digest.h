// The text of a run's data-spread.json, from which its report is drawn once the data may be gone.
#pragma once

#include "data/dataset.h"

namespace covey {

std::string data_digest(const Dataset& dataset, const Clients& clients);

}  // namespace covey
