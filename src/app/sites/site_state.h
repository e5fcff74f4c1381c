// What a site keeps from round to round, in step with what its server has counted. It never leaves the site.
#pragma once

#include "federation/trainer.h"

namespace covey {

class SiteState {
 public:
  // `folder` is the site's own for this run.
  explicit SiteState(const Path& folder) : folder_(folder), states_(folder / "state") {}

  // Gives the store's one client its state as of this round, and removes the states that no run can come back
  // to. Throws bad input if one is missing.
  void restore(ClientStore& store, int round, const Standing& standing) const;

  // What the store's client has just trained. It is on the disk before the update leaves.
  void save(ClientStore& store, int round) const;

  // Writes personal.safetensors, if the site has a model of its own, and returns that file.
  std::optional<Path> write_own_model(const Tensors& global, const Metadata& metadata,
                                      const Standing& standing) const;

 private:
  Path file_of(int round) const { return states_ / fmt::format("round-{}.safetensors", round); }
  std::set<int> rounds() const;

  Path folder_;
  Path states_;
};

}  // namespace covey
