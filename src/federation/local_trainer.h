// A trainer whose clients run on this machine. A simulation uses it as any other trainer. A site or a peer,
// whose global model is kept elsewhere, has it run one client at a time, by the same code.
#pragma once

#include <memory>

#include "federation/trainer.h"
#include "tensor/stored_tensors.h"

namespace covey {

// What a client has made of a round.
struct ClientReply {
  ClientReport report = {};
  StoredTensors weights = {};               // good until the trainer's next task
  std::shared_ptr<const void> holder = {};  // keeps their file open, unless the trainer does
};

// What a client has made of an evaluation.
struct ClientEvaluation {
  ClientReport report = {};  // whose metrics are those of its test data
  Predictions predictions = {};
  Tallies validation = {};
};

class LocalTrainer : public Trainer {
 public:
  // Both start from `global`, which has the trainer's tensors and any state that the server sends, and may
  // overwrite `model()`. They throw if the client fails or is interrupted. The request has one task.
  virtual ClientReply train_client(const RoundRequest& request, const StoredTensors& global,
                                   const Standing& standing) = 0;
  virtual ClientEvaluation score_client(int client, int round, const StoredTensors& global,
                                        const Standing& standing) = 0;

  // For a caller that waits long between tasks, which should call it often.
  virtual void idle() {}

  // `round` has ended the run. Undoes what the client remembers of rounds that were not counted.
  virtual void settle(int /*client*/, int /*round*/, const Standing& /*standing*/) {}

  // Lets the clients finish, once the run is over.
  virtual void dismiss() {}
};

}  // namespace covey
