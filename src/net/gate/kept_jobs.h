// A copy of every job that a site has been offered or a server has run, and what an operator has said of it.
#pragma once

#include "net/terms.h"

namespace covey::net {

class KeptJobs {
 public:
  // In an identity's folder, or an authority's.
  explicit KeptJobs(const Path& folder) : folder_(folder / "jobs") {}

  // The SHA-256 of all that the plan and the model's graph say. It is the same at each of a job's sites.
  static std::string id_of(const Plan& plan, const std::string& graph);

  // As it is shown. It is enough to name the job by.
  static std::string short_id(const std::string& id) { return id.substr(0, 16); }

  // `description` is for an operator. Returns the job's id.
  std::string keep(const Plan& plan, const std::string& graph, const std::string& description) const;

  enum class Verdict { None, Approved, Denied };
  Verdict verdict_on(const std::string& id) const;
  Verdict verdict_on_run(const std::string& run) const;  // the later in that list, of any of its jobs'
  void decide(const std::string& id, Verdict verdict) const;

  // Whether a site has asked for a verdict on it.
  void note_waiting(const std::string& id) const;
  std::vector<std::string> waiting() const;

  // The id that begins so. Throws bad input unless there is exactly one.
  std::string find(const std::string& start) const;

  Path folder_of(const std::string& id) const { return folder_ / id; }
  std::string description_of(const std::string& id) const;

 private:
  std::vector<std::string> ids() const;

  Path folder_;
};

}  // namespace covey::net
