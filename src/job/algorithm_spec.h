// The `algorithm` key of a job.
#pragma once

#include <map>
#include <string>
#include <vector>

namespace covey {

class Section;
struct KeyChoice;

struct AlgorithmSpec {
  std::string name = "fedavg";
  std::map<std::string, double> parameters = {};  // all that the algorithm declares; a boolean is 0 or 1
};

AlgorithmSpec parse_algorithm(const Section& job, const std::vector<KeyChoice>& choices);

}  // namespace covey
