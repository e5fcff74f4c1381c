// Keeps every site training, each from the model that it was last given, and hands on updates as they come.
#pragma once

#include <deque>

#include "net/server/gatherer.h"

namespace covey::net {

class UpdateBuffer {
 public:
  // The references must outlive it.
  UpdateBuffer(const Job& job, Gatherer& gatherer) : job_(job), gatherer_(gatherer) {}

  using Pend = std::function<std::shared_ptr<PendingTask>(int site)>;

  // Gives the round's task to those of the sites that have none, and then hands on updates until `take` has
  // found `round.buffer` of them sound, or no site is at work. Throws if that takes past the deadline.
  void fill(int round, const std::vector<int>& sites, const Pend& pend,
            const std::function<bool(Answer&)>& take);

  // Waits for the sites that are at work, so that all can be given another task. Their updates stay here.
  void drain();

  bool holds_update_of(int site) const;

 private:
  void collect();
  std::vector<int> working_sites() const;

  const Job& job_;
  Gatherer& gatherer_;
  std::map<int, std::shared_ptr<PendingTask>> working_;
  std::deque<std::pair<int, Answer>> arrived_;  // each with the round of its task
};

}  // namespace covey::net
