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

}  // namespace covey
