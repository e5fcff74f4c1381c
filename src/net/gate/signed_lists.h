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

  // Two sums of one list, between which only this site's state had changed, would differ by its update alone.
  // False if it has masked that sum with another. Else this one is on the disk.
  bool record_state(const std::string& sum, int last_counted);

 private:
  void append(const std::function<std::optional<std::string>()>& next);

  std::map<std::string, int> states_;

  // Most rounds have the same list, which is then held once.
  std::map<std::string, std::shared_ptr<const Names>> lists_;
  std::shared_ptr<const Names> latest_;
  Journal journal_;
};

}  // namespace covey::net
