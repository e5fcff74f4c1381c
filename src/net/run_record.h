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

  // The first site to name its columns or classes binds the rest. Throws a Refusal with the difference.
  void require_same_names(const SiteFacts& facts);

  // What a program said of its model, which a checkpoint does not hold.
  void keep_description(const StartingModel& model, const Job& job);
  StartingModel described(ModelState checkpointed, const Job& job) const;

 private:
  void save_under_lock() const;

  Path file_;
  std::string run_;
  std::mutex mutex_;
  std::vector<std::string> columns_;
  std::vector<std::string> class_names_;
  std::vector<std::string> buffers_;
  Metadata metadata_;
};

}  // namespace covey::net
