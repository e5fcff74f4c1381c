// Signs that one client's column does not mean what the others' does. A site looks for them itself, so they
// name it even under masks.
#pragma once

#include "app/statistics/columns.h"
#include "net/terms.h"

namespace covey {

// `pooled` has the moments of all the clients, this one's too. No finding holds a value of an example's.
std::vector<net::Finding> find_oddities(const ClientColumns& own, const Summands& pooled);

}  // namespace covey
