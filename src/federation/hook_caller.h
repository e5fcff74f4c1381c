// Runs the hooks of a user's algorithm, in the user's Python. python/covey_torch/server_hooks.py has the
// calls.
#pragma once

#include <nlohmann/json.hpp>

#include "tensor/tensors.h"

namespace covey {

// NOLINTNEXTLINE(bugprone-exception-escape): json's move does not throw, though its checks might
struct HookResult {
  Tensors tensors;
  nlohmann::json said;
};

class HookCaller {
 public:
  virtual ~HookCaller() = default;

  // Throws bad input, with the line, if the user's code fails.
  virtual HookResult call(nlohmann::json request, const Tensors& tensors) = 0;
};

}  // namespace covey
