// A rank other than the root. It trains and scores its share, and keeps nothing from round to round.
#pragma once

#include <map>

#include "cluster/group.h"
#include "cluster/shares.h"
#include "engine/engine.h"

namespace covey::cluster {

// What must be the same at every rank, by the words that name it in an error.
using RankTerms = std::map<std::string, std::string>;

// Where a helper's jobs, data and device come from. The methods are called in this order.
class RankSetup {
 public:
  virtual ~RankSetup() = default;

  // Drops the last runs, and turns to the sweep's runs of these labels.
  virtual RankResources survey(const std::vector<std::string>& labels) = 0;

  // While the root reads its own data.
  virtual void load() = 0;

  virtual Engine& open(const DeviceAssignment& assigned, Share share, int parallel,
                       const std::string& tuning) = 0;
  virtual RankTerms terms() const = 0;
  virtual const Job& job(int run) const = 0;
};

// Follows the root's orders until it leaves. Errors go to the root, which reports them.
void help(Group& group, RankSetup& setup);

}  // namespace covey::cluster
