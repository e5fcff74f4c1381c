// The `local` section of a job: how a client trains.
#pragma once

#include <string>

namespace covey {

class Section;

// How the learning rate changes from round to round.
struct ScheduleSpec {
  std::string kind = "constant";
  int warmup = 0;    // rounds of rising to the full rate
  int rounds = 0;    // cosine and linear: the last round before the final rate
  double final = 0;  // cosine and linear: as a share of the full rate
  double decay = 1;  // exponential: the factor for each `every` rounds
  int every = 1;

  // The share of the full rate in round `round`, counted from 1.
  double factor(int round) const;

  bool operator==(const ScheduleSpec&) const = default;
};

struct LocalSpec {
  int epochs = 1;
  int batch = 32;
  bool shuffle = true;
  double lr = 0.1;
  double momentum = 0;
  double weight_decay = 0;
  double prox = 0;
  int steps = 0;  // if not 0, it stands in for `epochs`
  std::string optimizer = "sgd";
  double beta1 = 0.9;
  double beta2 = 0.999;
  double eps = 1e-8;
  double clip = 0;  // the largest norm of a step's gradient; 0 for no limit
  ScheduleSpec schedule = {};

  // With the rate that the schedule gives that round.
  LocalSpec in_round(int round) const;

  bool operator==(const LocalSpec&) const = default;
};

LocalSpec parse_local(const Section& job, int rounds);

}  // namespace covey
