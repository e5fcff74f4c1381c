// What all peers' jobs must agree on.
#pragma once

#include <set>

#include "net/terms.h"
#include "record/checkpoint.h"

namespace covey::swarm {

using Values = std::map<std::string, std::string>;

struct JobTerms {
  Values fixed;
  Values open;  // what not every peer knows, and the first that knows it binds

  bool operator==(const JobTerms&) const = default;

  // All that etcd is told.
  JobTerms digests() const;
};

// `setup` has the checksums of the files that the job names. `data` is this peer's own.
JobTerms terms_of(const Job& job, const RunSetup& setup, const net::DataTerms& data);

struct Differences {
  std::vector<std::string> keys;  // each in words, with its value here
  bool are_all_in_data = true;
};

Differences differences(const JobTerms& own, const JobTerms& digests);

}  // namespace covey::swarm
