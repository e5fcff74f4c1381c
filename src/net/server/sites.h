// The sites, as the one who runs a round sees them.
#pragma once

#include "net/server/pending_task.h"

namespace covey::net {

class Sites {
 public:
  virtual ~Sites() = default;

  // Takes the place of the one before. May be null.
  virtual void post(std::shared_ptr<PendingTask> pending) = 0;

  // The same for one site, while the others keep theirs. Only a server can.
  virtual void post_to(int /*site*/, const std::shared_ptr<PendingTask>& /*pending*/) {
    throw std::logic_error("a swarm's peers have one task at a time");
  }

  struct Presence {
    bool is_connected = false;
    bool is_ready = false;
    std::optional<bool> evaluates = {};  // empty if it has never been ready
    std::string problem = {};
    bool is_shut_out = false;  // it cannot come, and the problem says why
    bool knows_later_tasks = true;
  };
  virtual Presence presence(int site) const = 0;

  virtual void note_problem(int site, const std::string& problem) = 0;

  // The site is told with its next task.
  virtual void note_drop(int site, const std::string& reason) = 0;

  // Called often during a wait. Throws to end it.
  virtual void check() = 0;
};

}  // namespace covey::net
