// A peer's own training. Leaders ask for it from any thread, and one thread does it. An answer is kept, so
// that a new leader costs no second training.
#pragma once

#include <condition_variable>

#include "net/client/site_trainer.h"
#include "net/transport/back_off.h"
#include "swarm/replica.h"

namespace covey::swarm {

class TaskQueue {
 public:
  // Writes an evaluation's model into the file.
  using FetchModel = std::function<StoredTensors(const Descriptor& file)>;

  struct Work;

  struct Outcome {
    bool is_pending = true;
    std::optional<net::Answer> answer = {};  // empty if it failed, and will be tried again if asked for
  };

  // Work that is no longer wanted is given up after `patience_seconds`. The references must outlive this.
  TaskQueue(const Replica& replica, double patience_seconds);

  // Throws a Refusal if that round is over.
  std::shared_ptr<Work> ask(const net::Task& task, FetchModel fetch_model);

  // Throws a Refusal if the work has been given up.
  Outcome wait(const Work& work, double most_seconds, const std::stop_token& stop);

  // Does one task, or waits a moment for one. Throws what the peer cannot outlast.
  void serve(net::SiteTrainer& trainer);

  // Called often, from another thread than `serve`.
  void interrupt_if_stale();

  // No more is begun. The task in hand is given up, at once or when patience runs out.
  void close(bool at_once);
  bool is_closed() const { return is_closed_; }

 private:
  bool is_stale(const Work& work) const;
  std::shared_ptr<Work> take_next();
  std::optional<net::Answer> perform(net::SiteTrainer& trainer, const Work& work,
                                     const FetchModel& fetch_model);

  const Replica& replica_;
  const double patience_seconds_;
  const Descriptor model_file_ = memory_file("covey-model");
  net::BackOff after_failure_{5, 300};
  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::shared_ptr<Work> training_;
  std::shared_ptr<Work> other_;
  std::shared_ptr<Work> wanted_;
  std::shared_ptr<Work> running_;
  std::stop_source interruption_;  // of the running work
  Stopwatch since_wanted_;
  std::atomic<bool> is_closed_ = false;
};

}  // namespace covey::swarm
