// Changes to the environment that a program starts in.
#pragma once

#include <vector>

#include "base/environment.h"
#include "doctor/tree.h"

namespace covey::doctor {

struct Change {
  // The first two are for a list of paths. A flag takes the place of any other of its name.
  enum class Kind { Prepend, Remove, Set, Flag };

  Kind kind = Kind::Set;
  std::string variable;
  std::string value;
  Links links = {};  // to be made first, in the folder that the value names

  bool operator==(const Change&) const = default;
};

Environment changed(Environment environment, const std::vector<Change>& changes);

Links links_of(const std::vector<Change>& changes);

// "put /a, /b first on LD_LIBRARY_PATH", for each run of like changes.
std::vector<std::string> describe(const std::vector<Change>& changes);

// A line for a shell, which makes the links and the changes to this environment.
std::string shell_command(const Environment& environment, const std::vector<Change>& changes);

}  // namespace covey::doctor
