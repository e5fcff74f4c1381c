// The `server` and `privacy` sections of a job: how updates become the next model.
#pragma once

#include <optional>
#include <string>
#include <vector>

namespace covey {

class Section;
struct TrainerSpec;

struct ServerSpec {
  std::string optimizer = "sgd";
  double lr = 1;
  double momentum = 0;
  double beta1 = 0.9;
  double beta2 = 0.99;
  double tau = 1e-3;
  double v0 = 1e-6;
  bool bias_correction = false;

  bool weight_by_examples = true;
  std::string aggregate = "mean";
  double trim = 0.1;  // the share of the weight cut from each end
  int faulty = 1;     // how many clients Krum is to withstand

  bool screens = true;  // sites' and programs' updates, for one that is far from the others

  std::vector<std::string> buffers = {};  // name patterns, for a trainer program
  bool states_buffers = false;            // other than the default ones

  bool is_robust() const { return aggregate != "mean"; }

  // Whether the next model lies between the last one and what the clients sent.
  bool is_plain_average() const { return optimizer == "sgd" && momentum == 0 && lr <= 1; }
};

// Exactly one of `noise_multiplier` and `epsilon` is set.
struct PrivacySpec {
  double clip = 1;
  std::optional<double> noise_multiplier = {};
  std::optional<double> epsilon = {};
  double delta = 1e-5;
  bool is_for_examples = false;
  bool adapts_clip = false;  // which then only starts at `clip`
  std::string origin = {};   // some checks need the data or the model
};

// What the accountant has been checked for.
constexpr double kLeastNoiseMultiplier = 0.01;
constexpr double kMostNoiseMultiplier = 1e4;

std::optional<PrivacySpec> parse_privacy(const Section& job);

ServerSpec parse_server(const Section& job, bool is_private, const TrainerSpec* program);

}  // namespace covey
