// A process's variables, as a value.
#pragma once

#include <map>
#include <string>

namespace covey {

using Environment = std::map<std::string, std::string>;

Environment own_environment();

// Empty if it is unset.
std::string value_of(const Environment& environment, const std::string& name);

// For a user's function, where the job names no interpreter.
std::string chosen_python();

// Of "NAME=VALUE". False, with nothing done, if there is no name or no '='.
bool assign(Environment& environment, const std::string& assignment);

}  // namespace covey
