// The `algorithm` key of a job.
#pragma once

#include <map>
#include <string>

namespace covey {

struct AlgorithmSpec {
  std::string name = "fedavg";
  std::map<std::string, double> parameters = {};  // all that the algorithm declares
};

}  // namespace covey
