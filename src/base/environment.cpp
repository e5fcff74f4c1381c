#include "base/environment.h"

#include <unistd.h>

namespace covey {

Environment own_environment() {
  Environment environment;
  for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry) assign(environment, *entry);
  return environment;
}

std::string value_of(const Environment& environment, const std::string& name) {
  const auto found = environment.find(name);
  return found != environment.end() ? found->second : "";
}

std::string chosen_python() {
  const std::string chosen = value_of(own_environment(), "COVEY_PYTHON");
  return chosen.empty() ? "python3" : chosen;
}

bool assign(Environment& environment, const std::string& assignment) {
  const size_t equals = assignment.find('=');
  if (equals == 0 || equals == std::string::npos) return false;
  environment[assignment.substr(0, equals)] = assignment.substr(equals + 1);
  return true;
}

}  // namespace covey
