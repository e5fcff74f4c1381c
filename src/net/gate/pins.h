// The key that each other site had when this one first met it. Whoever holds the authority can make a
// certificate for any name, but not for a key that is pinned.
#pragma once

#include <map>

#include "net/journal.h"

namespace covey::net {

// By name, the SHA-256 of a public key.
using KeyDigests = std::map<std::string, std::string>;

class Pins {
 public:
  explicit Pins(const Path& identity);

  const KeyDigests& all();

  // Pins those that are new, and returns them. Throws bad input, and pins none, if one has another key.
  KeyDigests meet(const KeyDigests& peers);

  // So that the name's next key is taken. Throws bad input if it has none.
  void forget(const std::string& name);

 private:
  KeyDigests pinned_;
  Journal journal_;
};

}  // namespace covey::net
