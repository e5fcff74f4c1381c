// A job whose training takes no work, but whose model shows any update that is lost, stale, counted twice or
// summed out of order.
#pragma once

#include <optional>

#include "base/descriptor.h"
#include "federation/round.h"
#include "net/gate/gated_site.h"
#include "net/pki/authority.h"
#include "protocol/fakes/schedule.h"

namespace covey::testing {

constexpr int kToyRounds = 4;

// "a", "b" and so on.
std::vector<std::string> toy_names(int clients);

// The server has momentum, so that its state matters too. `more` is YAML.
Job toy_job(JobRole role, int clients, const std::string& more);

Tensors toy_weights();

// `memory` stands for what the client has kept from earlier rounds.
Tensors toy_update(Tensors weights, int client, int round, int memory);

// For each round from 1, the clients that were counted.
using Counted = std::vector<std::vector<std::string>>;

// An undisturbed run repeats another's drops by giving those clients no examples. `only` may be empty.
int64_t toy_examples(int client, int round, const Counted& only);

// Each task is a step of the schedule.
class ToySite final : public net::SiteTrainer {
 public:
  ToySite(Schedule& schedule, int client, Counted only)
      : schedule_(schedule), client_(client), only_(std::move(only)) {}

  net::SiteFacts facts() override { return {{}, true}; }
  net::Answer perform(const net::Task& task, const StoredTensors& model) override;

 private:
  Schedule& schedule_;
  const int client_;
  const Counted only_;
  const Descriptor file_ = memory_file("toy-reply");
};

// Its gate keeps its records in `folder`, which a crash leaves as it was at that instant.
class GatedToySite {
 public:
  GatedToySite(const Job& job, int client, const Path& folder);

  std::unique_ptr<net::SiteTrainer> open(Schedule& schedule, const net::Plan& plan, const Counted& only);

 private:
  const Job& job_;
  int client_;
  net::Gate gate_;
};

// Stands in for a run folder's checkpoints, which outlast a crash. Safe in any thread.
class ToyCheckpoints {
 public:
  struct Saved {
    ModelState state;
    Counted counted = {};

    int round() const { return static_cast<int>(counted.size()); }
  };

  std::optional<Saved> latest() const;

  // Runs the rounds after `from`, whose model the trainer has. Not every round is saved, but the last is.
  void train(const Job& job, Trainer& trainer, Saved from);

 private:
  class Committer;

  mutable std::mutex mutex_;
  std::optional<Saved> latest_;
};

std::string bytes_of(const Tensors& weights);

// Made once, outside fake time, since keys are slow to make.
struct ToyAuthority {
  static const ToyAuthority& get();

  net::IdentityFolder identity(const std::string& name) const {
    return net::IdentityFolder(folder.path() / name);
  }

  ScratchFolder folder;
  net::Authority authority = net::Authority::create(folder.path() / "authority");

 private:
  ToyAuthority();
};

}  // namespace covey::testing
