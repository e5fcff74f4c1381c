// The gathering side of a masked sum. It tries again with fresh keys for as long as sites drop out too early.
#pragma once

#include "federation/secure/ring.h"
#include "federation/secure/sizes.h"
#include "federation/secure/summands.h"
#include "net/server/gatherer.h"

namespace covey::net {

// What the sites are asked to work out and sum.
struct SiteRequest {
  Task task;  // with no `masking` yet
  std::vector<int> sites;

  // Makes the task, with the model and each site's standing.
  std::function<std::shared_ptr<PendingTask>(const Task&, const std::vector<int>& sites)> pend;

  // Only for training.
  std::vector<TensorInfo> tensors = {};
  TensorNames statistics = {};
  int side_sums = 0;
  const RoundRequest* round = nullptr;
};

struct OwnScores {
  std::map<std::string, double> test;
  std::map<std::string, double> validation;
};

struct SiteSum {
  std::vector<ClientReport> reports = {};  // for each site. Those with no fault are in the sum.
  std::map<int, OwnScores> own_scores = {};
  std::map<int, std::vector<Finding>> findings = {};
  std::string why_none = {};  // if this is set, there is no sum
  Summands summands = {};
  RoughSizes sizes = {};
  std::span<const int32_t> parts = {};  // in multiples of each part's `unit_for`; good until the next sum
};

// Kept from one sum to the next, since fresh memory is slow.
struct SumBuffers {
  Path folder;  // where masked words wait
  std::shared_ptr<Spool> spool = {};
  RingWords words = {};
};

class MaskedSummer {
 public:
  // The references must outlive it.
  MaskedSummer(const Job& job, Gatherer& gatherer, Path folder)
      : job_(job), gatherer_(gatherer), buffers_{std::move(folder)} {}

  // Throws if a round of training cannot have a sum, unless that is because of what sites have signed before.
  SiteSum sum(const SiteRequest& request);

 private:
  class Attempts;

  const Job& job_;
  Gatherer& gatherer_;
  SumBuffers buffers_;
};

// For a sum that no sound updates could have made.
Divergence implausible_sum(const Task& task, const std::string& sign);

}  // namespace covey::net
