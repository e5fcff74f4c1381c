// The algorithms that a job may name, and the parts that its other keys add.
#pragma once

#include "federation/algorithm.h"
#include "job/job_key.h"

namespace covey {

struct NamedAlgorithm {
  // Its name, help and parameters. Those are numbers, integers or booleans, which `Job::algorithm` then
  // holds, and they resume, sweep and go to sites as the key `algorithm` does. Once runs are stored, a
  // further one must be `recorded_if_stated`.
  KeyChoice choice;

  // The job outlives the result. Throws bad input if the algorithm cannot be had with the job's other keys.
  std::unique_ptr<Algorithm> (*make)(const Job& job) = nullptr;
};

template <class Part>
std::unique_ptr<Algorithm> make_part(const Job& job) {
  return std::make_unique<Part>(job);
}

// For parsing a job. The first is the default.
std::vector<KeyChoice> algorithm_choices();

std::unique_ptr<Algorithm> make_user_algorithm(const Job& job);
std::unique_ptr<Algorithm> make_fedbuff(const Job& job);
std::unique_ptr<Algorithm> make_fedprox(const Job& job);
std::unique_ptr<Algorithm> make_server_optimizer(const Job& job);
std::unique_ptr<Algorithm> make_robust_rule(const Job& job);
std::unique_ptr<Algorithm> make_client_privacy(const Job& job);
std::unique_ptr<Algorithm> make_example_privacy(const Job& job);

}  // namespace covey
