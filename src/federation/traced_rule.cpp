#include "federation/traced_rule.h"

#include <cmath>
#include <nlohmann/json.hpp>
#include <set>

#include "base/error.h"
#include "base/text.h"
#include "job/data_spec.h"

namespace covey {
namespace {

constexpr size_t kLongestRule = 1 << 16;
constexpr int kDeepestRule = 64;
constexpr size_t kMostVectors = 8;

void require_of_rule(bool holds, const std::string& what) {
  if (!holds)
    throw bad_input("the algorithm's rule " + what, "check that the server and the sites run the same Covey");
}

Coefficient parse_formula(const nlohmann::json& formula) {
  if (formula.is_number()) return fixed_at(formula);
  if (formula == "steps") return &ClientFacts::steps;
  if (formula == "lr") return &ClientFacts::lr;
  if (formula == "examples") return &ClientFacts::examples;
  const std::string sign = formula.at(0);
  require_of_rule(sign.size() == 1 && std::string_view("+*/^").find(sign) != std::string::npos,
                  "has an unknown operator");
  return [kind = sign[0], first = parse_formula(formula.at(1)),
          second = parse_formula(formula.at(2))](const ClientFacts& facts) {
    const double left = first(facts);
    const double right = second(facts);
    return kind == '+'   ? left + right
           : kind == '*' ? left * right
           : kind == '/' ? left / right
                         : std::pow(left, right);
  };
}

struct RuleParser {
  size_t states = 0;
  size_t shared = 0;

  Combination combination(const nlohmann::json& terms, bool follows_training) const {
    using Of = VectorTerm::Of;
    static const std::map<std::string, Of> kinds{{"update", Of::Update},
                                                 {"weights", Of::Weights},
                                                 {"start", Of::Start},
                                                 {"state", Of::State},
                                                 {"shared", Of::Shared}};
    require_of_rule(terms.is_array() && terms.size() < kMostTerms, "has too many terms in a sum");
    Combination parsed;
    for (const nlohmann::json& term : terms) {
      require_of_rule(kinds.contains(term.at("of")), "has an unknown vector");
      const Of of = kinds.at(term.at("of"));
      const size_t index = term.at("index");
      require_of_rule(index < (of == Of::State    ? states
                               : of == Of::Shared ? shared
                                                  : 1),
                      "has an unknown vector");
      require_of_rule(of >= Of::Start || (follows_training && parsed.empty()), "has the update out of place");
      parsed.push_back({of, static_cast<int>(index), parse_formula(term.at("times"))});
    }
    return parsed;
  }
};

TracedRule read_rule(const nlohmann::json& whole) {
  TracedRule rule{{.shared = whole.at("shared"), .facts = whole.at("facts")}, whole.at("pull")};
  const RuleParser parser{whole.at("state").size(), rule.client.shared.size()};
  require_of_rule(parser.states <= kMostVectors && parser.shared <= kMostVectors, "has too many vectors");
  require_of_rule(rule.client.facts == 0 ||
                      (rule.client.facts >= kPlainFacts && rule.client.facts <= kPlainFacts + kMostClasses),
                  "has too many facts");
  for (const std::string& name : rule.client.shared)
    require_of_rule(name.find('/') == std::string::npos, "has a vector with an unfit name");
  std::set<std::string> names;
  for (const nlohmann::json& vector : whole.at("state")) {
    const std::string name = vector.at("name");
    require_of_rule(names.insert(name).second && name.find('/') == std::string::npos,
                    "has a vector with an unfit name");
    rule.client.state.push_back({name, parser.combination(vector.at("next"), true)});
  }
  rule.client.offset = parser.combination(whole.at("offset"), false);
  if (!whole.at("update").is_null()) rule.client.update = parser.combination(whole.at("update"), true);
  for (const auto& [key, terms] : whole.at("messages").items())
    rule.messages[key] = parser.combination(terms, true);
  return rule;
}

}  // namespace

TracedRule parse_traced_rule(const std::string& text) {
  require_of_rule(text.size() <= kLongestRule && !nests_deeper(text, kDeepestRule), "is too long");
  try {
    return read_rule(nlohmann::json::parse(text));
  } catch (const nlohmann::json::exception& problem) {
    require_of_rule(false, "cannot be read: " + printable(problem.what()));
    return {};
  }
}

}  // namespace covey
