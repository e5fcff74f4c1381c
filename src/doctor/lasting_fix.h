// What `covey doctor --fix` leaves in a Python environment. docs/doctor.md describes the files.
#pragma once

#include "doctor/changes.h"
#include "doctor/tree.h"

namespace covey::doctor {

struct LastingFix {
  // Done as a framework is first imported.
  struct AtImport {
    std::vector<std::string> libraries;  // loaded by path, in order, after which their names mean them
    std::vector<Change> changes;

    bool operator==(const AtImport&) const = default;
  };

  std::string only_for;  // a sys.prefix, if other Pythons read the same folder
  std::map<std::string, AtImport> modules;
  Links links;
  std::vector<std::string> folders;  // made to hold the files, outermost first
};

// Empty if there is none. One that is damaged or from a later release is noted in the tree.
LastingFix read_fix(const Tree& tree, const Path& site);

// Both return the paths that they made or removed. Only what the fix names as its own is ever replaced.
std::vector<Path> write_fix(const Tree& tree, const Path& site, LastingFix fix);
std::vector<Path> remove_fix(const Tree& tree, const Path& site);

}  // namespace covey::doctor
