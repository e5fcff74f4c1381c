// The survivors that a site has signed in one run. Sums over two lists would differ by the updates of the
// sites that only one has, so it signs one list for each sum, and remembers that across a crash.
#pragma once

#include <map>

#include "net/journal.h"

namespace covey::net {

class SignedLists {
 public:
  using Names = std::vector<std::string>;

  SignedLists(const Path& identity, const std::string& run);

  // `sum` is such as "round 3". Empty if none has been signed.
  Names of(const std::string& sum);

  // False if it has signed another list, or any at all unless it `may_repeat`. Else the list is on the disk.
  bool record(const std::string& sum, const Names& survivors, bool may_repeat);

 private:
  // Most rounds have the same list, which is then held once.
  std::map<std::string, std::shared_ptr<const Names>> lists_;
  std::shared_ptr<const Names> latest_;
  Journal journal_;
};

}  // namespace covey::net
