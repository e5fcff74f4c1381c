// A server's statistics of its sites' data: asked for once, and kept in the run folder.
#pragma once

#include <atomic>
#include <mutex>

#include "app/statistics/summary.h"
#include "net/server/remote_trainer.h"

namespace covey {

class Survey {
 public:
  // Reads the file if there is one. The job must outlive this.
  Survey(const Job& job, Path file);

  bool is_done() const;

  // Whether a new run should look at its sites' columns before it trains.
  static bool comes_first(const Job& job);

  // Names the sites whose columns are odd. Throws, keeping nothing, if one is so odd that a run should not
  // begin. `columns` are the table's, and are asked for once the sites have joined.
  void take(net::RemoteTrainer& trainer, const Dataset& described,
            const std::function<std::vector<std::string>()>& columns, bool may_stop);

  // From any thread: JSON with only that site's findings, or nothing until `take` has seen that it
  // `is_wanted`.
  std::string ask(const std::optional<std::string>& site);
  bool is_wanted() const { return is_wanted_ && !is_done(); }

  // Gives the job the numbers that `standardize: features` and `missing: mean` stand for.
  void settle(Document& job) const;

 private:
  void keep(StatisticsJson statistics);

  const Job& job_;
  Path file_;
  std::atomic<bool> is_wanted_ = false;
  mutable std::mutex mutex_;
  StatisticsJson statistics_;
  std::string failure_;
};

// With numbers that change nothing in place of those that are to be learnt, so that sites can read their
// data.
Job job_before_statistics(const Job& job);

}  // namespace covey
