// What a private run settles before it starts. Its rounds are in algorithms/client_privacy.cpp.
#pragma once

#include <vector>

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

// A masked round that draws too few has no sum. So where it draws exactly one too few of the others, a client
// decides whether all of their updates count. This is the most that the chance of that can be.
double pivotal_chance(const Job& job, int population);

// An addend of each clipped update: a half up if it was within the clip, and a half down if not.
constexpr const char* kWithinClip = "within clip";

// As stated, or the least that meets the target. Throws bad input if none does.
double noise_multiplier_of(const Job& job, int population);

// With a new key. Throws bad input if the model would void the guarantee, or the target cannot be met.
PrivateSetup set_up_privacy(const Job& job, Trainer& trainer);

}  // namespace covey
