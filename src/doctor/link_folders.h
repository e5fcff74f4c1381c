// Folders of links, for a repair where a file is there but under the wrong name or in the wrong place.
#pragma once

#include "doctor/changes.h"

namespace covey::doctor {

// In a Python's own site-packages.
constexpr const char* kFixLinksName = "covey-fix-links";

// Where those of a repair that does not last are kept: the user's cache or, with no home, the Python's
// folder.
Path usual_links_home(const Environment& environment, const Path& own_site);

// The change, with the path of a folder in `home` added to its value. That folder is to hold `links`, whose
// paths start there. Its name follows from them, so it never changes under a program that uses it.
Change with_link_folder(Change change, const Path& home, const Links& links);

// With their folders. Returns the paths that it made, and throws a filesystem_error.
std::vector<Path> make_links(const Tree& tree, const Links& links);

}  // namespace covey::doctor
