// What a site keeps from round to round, in step with what its server has counted. It never leaves the site.
#pragma once

#include "federation/trainer.h"
#include "job/job.h"

namespace covey {

// The settings that decide which part of a site's state is ever sent.
std::string state_terms(const Job& job);

class SiteState {
 public:
  // `folder` is the site's own for this run. A state is restored only under the terms that it was saved with.
  explicit SiteState(const Path& folder, std::string terms = "", const char* kind = "state")
      : folder_(folder), states_(folder / kind), terms_(std::move(terms)) {}

  // Gives the store's one client its state as of this round, and removes the states that no run can come back
  // to. Throws bad input if one is missing.
  void restore(ClientStore& store, int round, const Standing& standing) const;

  // What the store's client has just trained. It is on the disk before the update leaves.
  void save(ClientStore& store, int round) const;

  // The same for state that has no store, and that may begin afresh.
  std::optional<Tensors> load_if_any(int round, const Standing& standing) const;
  void save(const Tensors& state, int round, const std::map<std::string, std::string>& aliases = {}) const;

  // Writes personal.safetensors, if the site has a model of its own, and returns that file.
  std::optional<Path> write_own_model(const Tensors& global, const Metadata& metadata,
                                      const Standing& standing) const;

 private:
  Path file_of(int round) const { return states_ / fmt::format("round-{}.safetensors", round); }
  std::set<int> rounds() const;
  void prune(int counted, const Standing& standing) const;

  Path folder_;
  Path states_;
  std::string terms_;
};

}  // namespace covey
