// The models and algorithms of this build.
#pragma once

#include "federation/algorithms/table.h"
#include "job/catalogue.h"
#include "model/builtin/builtins.h"

namespace covey {

inline Catalogue builtin_catalogue() {
  return {builtin_names(), algorithm_choices(), [](const Job& job) { make_algorithm(job); }};
}

}  // namespace covey
