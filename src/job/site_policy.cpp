#include "job/site_policy.h"

#include "base/text.h"
#include "job/section.h"

namespace covey {

SitePolicy parse_site_policy(const Section& site) {
  const Section allow = site.section("allow");
  const bool lists_columns = allow.has("columns") && lower_case(allow.find("columns")->text) != "all";
  for (const auto& [key, is_set] : {std::pair("min_examples", allow.has("min_examples")),
                                    {"columns", lists_columns && !site.has("data")}}) {
    if (!is_set || !site.has("trainer")) continue;
    throw allow.error(key, "binds only the native engine, and this site has a `trainer` program",
                      "remove it, and have the program hold back what it must");
  }
  SitePolicy policy{.min_examples = static_cast<int>(allow.integer("min_examples")),
                    .min_sites = static_cast<int>(allow.integer("min_sites")),
                    .clear = allow.choice("clear"),
                    .tells_own_scores = allow.boolean("own_scores"),
                    .needs_approval = allow.choice("jobs") == "approved",
                    .arrays = allow.texts("arrays"),
                    .is_of_program = site.has("trainer")};
  if (lists_columns) {
    policy.columns = allow.texts("columns");
    if (policy.columns.empty()) throw allow.error("columns", "lists no column", "list some, or write all");
  }
  if (!site.has("privacy")) return policy;
  if (site.has("trainer")) {
    throw site.error("privacy", "Covey cannot account for what a `trainer` program does with the examples",
                     "give this site `data` for the native engine, or remove `privacy`");
  }
  const Section privacy = site.section("privacy");
  policy.budget = {privacy.number("epsilon"), privacy.number("delta")};
  return policy;
}

}  // namespace covey
