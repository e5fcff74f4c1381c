// Workers that are threads. They speak docs/protocol.md over the product's own sockets, and keep in their
// state folders a count of the rounds that they have trained.
#pragma once

#include "protocol/fakes/toy_training.h"
#include "workers/launch.h"

namespace covey::testing {

// What a worker does as it starts, or with a task.
struct Conduct {
  enum class End { Answers, AnswersAndExits, Crashes, SendsNonsense, Hangs };

  double seconds = 0;
  End end = End::Answers;
};

class FakeLauncher final : public workers::Launcher {
 public:
  // From the workers' threads. `kind` is "start" or a task's, and `round` is 0 at the start.
  using Script = std::function<Conduct(const std::string& kind, int client, int round)>;

  // With `remembers`, a worker reads its state only once, as one that serves a single client may.
  FakeLauncher(Script script, bool remembers, Counted only = {})
      : script_(std::move(script)), remembers_(remembers), only_(std::move(only)) {}

  std::string unrepaired_fault() const override { return ""; }
  Path new_socket() override { return sockets_.path() / std::to_string(++started_); }
  Started start(int client, const Path& socket, int output, const gpu::Lease* lease) override;

 private:
  class Worker;

  const Script script_;
  const bool remembers_;
  const Counted only_;
  const ScratchFolder sockets_;
  int started_ = 0;
};

// The count in a state folder.
int rounds_remembered(const Path& state_dir);

}  // namespace covey::testing
