// User-level differential privacy: who is drawn, how updates are clipped, the noise, and what it all spends.
#pragma once

#include <vector>

#include "federation/privacy/accountant.h"
#include "federation/privacy/secret_stream.h"
#include "federation/trainer.h"

namespace covey {

// What a private run settles before its first round, and keeps in its checkpoints.
struct PrivateSetup {
  double noise_multiplier = 0;
  SecretKey key{};
};

// Cohort over clients.
double sampling_rate(const Job& job, int population);

// With a new key. Throws bad input if the model would void the guarantee, or the target cannot be met.
PrivateSetup set_up_privacy(const Job& job, Trainer& trainer);

class Privacy {
 public:
  // The job must outlive this.
  Privacy(const Job& job, int population, const PrivateSetup& setup);

  std::vector<int> draw_cohort(int round) const;
  void start_sum_with_noise(GlobalModel& model, int round, int threads) const;

  double epsilon_after(int round);

 private:
  const Job& job_;
  int population_;
  double rate_;
  PrivateSetup setup_;
  Accountant accountant_;
  int accounted_rounds_ = 0;
  double epsilon_ = 0;
};

// The factor that brings an update of this finite norm within the clip.
float clip_factor(double clip, double norm);

}  // namespace covey
