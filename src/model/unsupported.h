// A model or a loss that may be sound, and that the native engine cannot compute exactly.
#pragma once

#include "base/error.h"

namespace covey {

// PyTorch may be able to train it instead.
class Unsupported : public Error {
 public:
  explicit Unsupported(const Error& cause) : Error(cause) {}
};

// Runs `work`, whose bad input is then the engine's own limit.
template <class Work>
auto within_engine_limits(Work work) {
  try {
    return work();
  } catch (const Error& error) {
    if (error.exit_status() != kExitBadInput) throw;
    throw Unsupported(error);
  }
}

}  // namespace covey
