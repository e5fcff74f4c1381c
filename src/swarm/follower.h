// Keeps a peer level with the ledger, and leads when it is its turn.
#pragma once

#include "swarm/leader.h"

namespace covey::swarm {

class Follower {
 public:
  // `adopted` is told of each round that the peer takes up, which may skip some.
  Follower(PeerContext& context, const LeaderInputs& inputs,
           std::function<void(const Entry&, const SharedState&)> adopted);

  // Returns once the last round is held, or when stopped.
  void run(const std::stop_token& stop);

 private:
  void step(const View& view, const std::stop_token& stop);
  bool adopt(const Entry& entry);
  bool catch_up(const View& view, const std::stop_token& stop);
  void take_turn(const View& view, const std::stop_token& stop);
  void stand_for_election(const View& view);
  void explain(const std::string& wait);

  PeerContext& context_;
  const LeaderInputs& inputs_;
  const std::function<void(const Entry&, const SharedState&)> adopted_;
  int64_t last_term_ = 0;  // that it has led
  Stopwatch since_level_;
  Stopwatch since_led_by_any_;
  Stopwatch since_electable_;
  bool has_ended_ = false;
  double penalty_seconds_ = 0;
  std::string explained_;
  Stopwatch since_explained_;
};

}  // namespace covey::swarm
