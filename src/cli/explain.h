// `covey run --explain`: what a round and an evaluation would ask of a GPU.
#pragma once

#include "cli/sweep.h"

namespace covey {

void explain(std::vector<Variant> variants, std::optional<int> parallel);

}  // namespace covey
