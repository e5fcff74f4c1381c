// A user's `gradient` and `reply` hooks as plain data: sums of vectors, with coefficients that are formulas
// in a client's facts. python/covey_torch/trace_rule.py writes it, and docs/site-protocol.md gives its form.
#pragma once

#include <map>
#include <string>

#include "federation/client_rule.h"

namespace covey {

struct TracedRule {
  ClientRule client = {};
  double pull = 0;
  // How the server makes each part of a message from the update that is sent, and from what it knows itself.
  std::map<std::string, Combination> messages = {};
};

// Throws bad input if the text is no such rule, since a site has it from its server.
TracedRule parse_traced_rule(const std::string& text);

}  // namespace covey
