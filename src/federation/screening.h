// Finds a site or a program whose update would swamp the others', as a bug in it can make it do.
#pragma once

#include <optional>
#include <span>

#include "federation/trainer.h"

namespace covey {

struct Suspect {
  int client = 0;
  std::string sign;  // "claims 1e+09 examples, and the round's median is 300"
};

// Among the reports that have a norm. The model is still that which the round started from.
std::optional<Suspect> find_suspect(const ServerSpec& server, std::span<const ClientReport> reports,
                                    GlobalModel& model);

struct UpdateSize {
  double examples = 0;
  double norm = 0;
  bool is_scaled = false;  // by an algorithm
};

// The sign that one update gives, beside the round's medians, or nothing. `roughly` comes before each number.
std::string suspect_sign(const ServerSpec& server, const UpdateSize& own, const UpdateSize& usual,
                         const std::function<double()>& model_norm, const char* roughly = "");

// Of the finite values of the real tensors.
double norm_of(const Tensors& weights);

Divergence stopped_for_suspect(int round, const std::string& client, const std::string& sign);

}  // namespace covey
