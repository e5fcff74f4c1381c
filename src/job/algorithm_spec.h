// The `algorithm` key of a job.
#pragma once

#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "job/document.h"
#include "job/model_spec.h"

namespace covey {

class Section;
struct KeyChoice;
class HookCaller;

// The two that are only there to compare with.
constexpr const char* kAlone = "alone";
constexpr const char* kPooled = "pooled";

// What a site is told in place of a user's class: the rule that was traced from it.
constexpr const char* kTraced = "traced";

struct AlgorithmSpec {
  std::string name = "fedavg";
  std::map<std::string, double> parameters = {};  // all that the algorithm declares; a boolean is 0 or 1

  // The rest are for a user's own class. app/ fills in the last three.
  Source source = {};
  Document arguments = Document::map();
  std::set<std::string> hooks = {};
  std::string rule = {};  // see federation/traced_rule.h; empty where PyTorch runs the clients' hooks
  std::shared_ptr<HookCaller> caller = {};

  bool is_own() const { return !source.file.empty(); }
  bool has_client_hooks() const {
    return hooks.contains("client_state") || hooks.contains("loss") || hooks.contains("gradient") ||
           hooks.contains("reply");
  }
};

// A site takes a traced rule, and never a file.
AlgorithmSpec parse_algorithm(const Section& job, const Path& folder, const std::vector<KeyChoice>& choices,
                              bool is_at_site);

}  // namespace covey
