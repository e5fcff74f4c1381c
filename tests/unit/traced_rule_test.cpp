// What a site does with a rule that its server has got wrong.
#include "federation/traced_rule.h"

#include <nlohmann/json.hpp>

#include "support/errors.h"

namespace covey::testing {
namespace {

using ::testing::HasSubstr;

std::string rule_with(const std::string& changes) {
  nlohmann::json rule = nlohmann::json::parse(R"({"state": [], "shared": ["c"], "facts": 0, "pull": 0,
                                                  "offset": [], "update": null, "messages": {}})");
  rule.update(nlohmann::json::parse(changes));
  return rule.dump();
}

TEST(TracedRule, ACoefficientIsAFormulaInTheClientsFacts) {
  const TracedRule rule = parse_traced_rule(
      rule_with(R"({"offset": [{"of": "shared", "index": 0, "times": ["/", 3, ["*", "steps", "lr"]]}]})"));
  EXPECT_EQ(rule.client.offset.at(0).times(ClientFacts{4, 0.5, 9}), 1.5);
}

TEST(TracedRule, AMalformedOneIsRefused) {
  const std::map<std::string, std::string> causes{
      {R"({"offset": [{"of": "shared", "index": 1, "times": 1}]})", "unknown vector"},
      {R"({"offset": [{"of": "state", "index": -1, "times": 1}]})", "unknown vector"},
      {R"({"offset": [{"of": "update", "index": 0, "times": 1}]})", "out of place"},
      {R"({"offset": [{"of": "start", "index": 0, "times": ["%", 1, 2]}]})", "unknown operator"},
      {R"({"offset": [{"of": "start", "index": 0}]})", "cannot be read"},
      {R"({"shared": ["a/b"]})", "unfit name"},
      {R"({"facts": -5})", "facts"},
      {R"({"pull": "much"})", "cannot be read"}};
  for (const auto& entry : causes)
    EXPECT_THAT(refusal([&] { parse_traced_rule(rule_with(entry.first)); }), HasSubstr(entry.second));
  EXPECT_THAT(refusal([] { parse_traced_rule(std::string(1000, '[')); }), HasSubstr("too long"));
}

}  // namespace
}  // namespace covey::testing
