// What a server keeps in its run folder beside the checkpoints, as sites.json.
#pragma once

#include <mutex>

#include "federation/starting_model.h"
#include "net/terms.h"

namespace covey::net {

class RunRecord {
 public:
  // Reads the file if there is one. Nothing is written until `save`.
  explicit RunRecord(const Path& folder);

  const std::string& run() const { return run_; }
  void save();

  // The job's own bind the sites. Until a round is complete, no earlier site's do.
  void start_terms(const DataTerms& of_job, int round);

  // Throws bad input if the run's rounds were masked, and would now be clear without the job's saying so.
  void keep_masking(const Job& job, int round);

  // What the job leaves open, the first site binds. Throws a Misfit with the difference.
  void require_same_terms(const DataTerms& of_site);

  std::vector<std::string> columns();

  // What a program said of its model, which a checkpoint does not hold.
  void keep_description(const StartingModel& model, const Job& job);
  StartingModel described(ModelState checkpointed, const Job& job) const;

 private:
  void save_under_lock() const;

  Path file_;
  std::string run_;
  std::mutex mutex_;
  DataTerms terms_;
  bool is_masked_ = false;
  std::vector<std::string> buffers_;
  Metadata metadata_;
};

}  // namespace covey::net
