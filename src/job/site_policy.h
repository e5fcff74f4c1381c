// The `allow` and `privacy` sections of a site's file: what the site lets any job do.
#pragma once

#include <optional>
#include <string>
#include <vector>

namespace covey {

class Section;

struct PrivacyBudget {
  double epsilon = 0;
  double delta = 0;
};

struct SitePolicy {
  int min_examples = 10;  // in any update, score or statistic of the native engine
  int min_sites = 3;      // in any masked sum
  std::string clear = "first";
  bool tells_own_scores = true;
  bool needs_approval = false;
  std::vector<std::string> columns = {};  // empty: all
  std::vector<std::string> arrays = {};   // beside x and y, that a job's model may read
  std::optional<PrivacyBudget> budget = {};
  bool is_of_program = false;  // which `min_examples` and `arrays` cannot bind
};

SitePolicy parse_site_policy(const Section& site);

}  // namespace covey
