#include "net/terms.h"

namespace covey::net {

std::string Task::describe() const {
  if (kind == Kind::Weights) return "the starting weights";
  if (kind == Kind::Finish) return "the final model";
  return fmt::format("{}round {}", kind == Kind::Evaluate ? "the evaluation of " : "", round);
}

}  // namespace covey::net
