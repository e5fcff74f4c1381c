// The privacy that DP-SGD spends, for the examples of the client that has spent most.
#pragma once

#include <map>
#include <span>

#include "federation/privacy/accountant.h"
#include "job/job.h"

namespace covey {

// Each step takes each example with probability 1 over this, as in Opacus.
int64_t batches_in_epoch(const LocalSpec& local, int64_t examples);
int64_t private_steps_in_round(const LocalSpec& local, int64_t batches);

class ExampleAccounts {
 public:
  ExampleAccounts(double noise_multiplier, double delta)
      : noise_multiplier_(noise_multiplier), delta_(delta) {}

  // From the most steps that any client has taken, by the number of batches in its epoch. No call has fewer
  // than the one before.
  double epsilon(const std::map<int64_t, int64_t>& steps_by_batches);

 private:
  struct Bound {
    int64_t steps = 0;
    double epsilon = 0;
  };

  struct Account {
    std::unique_ptr<Accountant> accountant;
    Bound latest;
  };

  double noise_multiplier_;
  double delta_;
  std::map<int64_t, Account> accounts_;
  double epsilon_ = 0;
};

// The job's own, or the least that meets its target on clients of these sizes. Throws bad input if none does.
double example_noise_multiplier(const Job& job, std::span<const int> sizes);

}  // namespace covey
