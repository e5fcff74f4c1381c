// One term as leader: a round, by the rules that a server follows, and then its commit.
#pragma once

#include "net/server/remote_trainer.h"
#include "swarm/peer_dispatcher.h"

namespace covey::swarm {

// What a peer needs in order to take the server's part.
struct LeaderInputs {
  RunSetup setup;
  std::function<Score(const Tensors&)> score;  // may be empty
  std::function<StartingModel(net::RemoteTrainer&)> starting_model;

  // From the buffers that a program named.
  std::function<TensorRoles(const std::vector<std::string>&)> roles;
};

// Those that may lead, in their turns after `last`, which may be empty.
std::vector<const Member*> line_of_succession(const Job& job, const View& view, const std::string& last);

// `view` names this peer as the leader, and the replica holds its head. Throws StepDown if nothing was
// committed. After a fault that any leader would meet, it halts the run for all, and throws that.
void lead(PeerContext& context, const LeaderInputs& inputs, const View& view, const std::stop_token& stop);

}  // namespace covey::swarm
