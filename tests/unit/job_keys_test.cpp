#include "job/job_keys.h"

#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

#include "app/catalogue.h"
#include "job/schema.h"
#include "job/section.h"
#include "job/site_file.h"
#include "support/errors.h"

namespace covey {
namespace {

using ::testing::HasSubstr;

// Keys as a later Covey might add them.
const JobKeys& later_keys() {
  using namespace key_table;
  static const JobKeys keys{
      {"rule", selection(), "plain", "A rule."},
      {"pull", number(kPositive), "1e-8", "A number."},
      {"mode", one_of({"fast", "exact"}), "fast", "A choice."},
      {"secure", boolean(), "false", "A flag."},
      {"buffer", one_of({"all"}) | integer(1), "all", "A count."},
      {"personal", list_of(text(), 0), Document::list({}), "A list."},
  };
  return keys;
}

const std::vector<KeyChoice>& later_rules() {
  static const std::vector<KeyChoice> rules{
      {"plain"}, {"damped", "Damps.", {{"alpha", key_table::number(kBelowOne), "0.01", "How much."}}}};
  return rules;
}

std::map<std::string, std::string> resolve_later_keys(const std::string& text) {
  const Document job = parse_document(text, "job.yaml");
  Document resolved;
  const Section top(job, resolved, later_keys());
  const auto [rule, parameters] = top.select("rule", later_rules());
  if (rule.name == "damped") parameters.number("alpha");
  top.number("pull");
  top.choice("mode");
  top.boolean("secure");
  top.integer_or_word("buffer");
  top.texts("personal");
  return resolved.flattened();
}

Job parse_test_job(const std::string& text) {
  return parse_job(parse_document(text, "job.yaml"), "job.yaml", builtin_catalogue());
}

TEST(JobKeysTest, ANewKeyIsNotResolvedWhileItHasItsDefault) {
  EXPECT_THAT(resolve_later_keys("{}"), ::testing::IsEmpty());
  EXPECT_THAT(
      resolve_later_keys("{rule: {name: Plain}, pull: 0.00000001, mode: FAST, secure: no, buffer: all, "
                         "personal: []}"),
      ::testing::IsEmpty());
  const std::map<std::string, std::string> changed{
      {"rule.name", "damped"}, {"rule.alpha", "0.5"}, {"pull", "2"},       {"mode", "exact"},
      {"secure", "true"},      {"buffer", "3"},       {"personal", "[fc]"}};
  EXPECT_EQ(
      resolve_later_keys("{rule: {name: damped, alpha: 0.5}, pull: 2, mode: exact, secure: on, buffer: 3, "
                         "personal: [fc]}"),
      changed);
}

TEST(JobKeysTest, ASelectionIsANameOrAMapOfItsOwnParameters) {
  EXPECT_EQ(resolve_later_keys("rule: damped"), resolve_later_keys("rule: {name: damped, alpha: 0.01}"));
  const auto refusal_of = [](const char* text) {
    return testing::refusal([&] { resolve_later_keys(text); });
  };
  EXPECT_THAT(refusal_of("rule: dampd"), HasSubstr("did you mean 'damped'?"));
  EXPECT_THAT(refusal_of("rule: {alpha: 0.5}"), HasSubstr("its key 'name' is missing"));
  EXPECT_THAT(refusal_of("rule: {name: plain, alpha: 0.5}"), HasSubstr("'plain' takes no parameters"));
  EXPECT_THAT(refusal_of("rule: {name: damped, strength: 0.5}"), HasSubstr("'damped' takes alpha"));
  EXPECT_THAT(refusal_of("rule: {name: damped, alpha: 1}"),
              HasSubstr("rule.alpha: expected a finite number"));
}

TEST(JobKeysTest, AnAlgorithmsParametersHaveTheirTypesAndAreRecordedAtTheirDefaults) {
  using namespace key_table;
  const std::vector<KeyChoice> choices{{"own",
                                        "",
                                        {{"alpha", number(kPositive), "0.1", ""},
                                         {"every", integer(1), "2", ""},
                                         {"warm", boolean(), "false", ""},
                                         {"later", number(), recorded_if_stated("3"), ""}}}};
  const Document job = parse_document("algorithm: {name: own, warm: yes}", "job.yaml");
  Document resolved;
  const std::map<std::string, double> read{{"alpha", 0.1}, {"every", 2}, {"warm", 1}, {"later", 3}};
  EXPECT_EQ(parse_algorithm(Section(job, resolved, job_keys()), "", choices, false).parameters, read);
  const std::map<std::string, std::string> kept{{"algorithm.name", "own"},
                                                {"algorithm.alpha", "0.1"},
                                                {"algorithm.every", "2"},
                                                {"algorithm.warm", "true"}};
  EXPECT_EQ(resolved.flattened(), kept);
}

TEST(JobKeysTest, TheSchemaHasASelectionsNamesAndParameters) {
  const auto schema = nlohmann::json::parse(job_schema(later_keys(), {{"rule", later_rules()}}));
  const auto& forms = schema.at("properties").at("rule").at("anyOf");
  EXPECT_EQ(forms.at(0).at("enum").dump(), R"(["plain","damped",null])");
  EXPECT_EQ(forms.at(2).at("required").dump(), R"(["name"])");
  EXPECT_EQ(forms.at(2).at("properties").at("name").at("enum").dump(), R"(["damped"])");
  EXPECT_EQ(forms.at(2).at("properties").at("alpha").at("default"), 0.01);
}

TEST(JobKeysTest, ARowTakesTheRulesThatItLeavesOpenFromItsSection) {
  EXPECT_EQ(rules_of(job_keys(), "trainer.container.image").resume, OnResume::Warned);
  EXPECT_EQ(rules_of(job_keys(), "trainer.container.gpus").resume, OnResume::Free);
  EXPECT_EQ(rules_of(job_keys(), "trainer.config.any.key").swarm, InSwarm::Agreed);
  EXPECT_EQ(rules_of(job_keys(), "local.schedule.kind").sweep, InSweep::MayDiffer);
  const KeyRules strictest = rules_of(later_keys(), "rule.alpha");
  EXPECT_EQ(strictest.resume, OnResume::Fixed);
  EXPECT_EQ(strictest.sweep, InSweep::Same);
  EXPECT_EQ(strictest.sites, ToSites::Never);
  EXPECT_EQ(strictest.swarm, InSwarm::Agreed);
}

// Sites compare a checksum of this text, so a key that is added or moved would part them from their server.
TEST(JobKeysTest, SitesAreSentWhatEarlierServersSent) {
  const Job job = parse_test_job(R"(
rounds: 2
model: logistic
data: {train: a.csv, missing: drop, divisor: 2, categories: {a: [b]}, augment: {}, center_crop: 1,
       standardize: none, positive: [1], features: [a], classes: 2, shape: [1]})");
  EXPECT_EQ(settings_for_sites(job).to_yaml(), R"(rounds: 2
name: job
seed: 0
model: logistic
loss: cross_entropy
precision: auto
local:
  epochs: 1
  batch: 32
  shuffle: true
  optimizer: sgd
  lr: 0.1
  momentum: 0
  weight_decay: 0
  prox: 0
data:
  shape: [1]
  classes: 2
  features: [a]
  positive: [1]
  mean: 0
  std: 1
  standardize: none
  center_crop: 1
  augment:
    pad: 0
    flip: false
  categories:
    a: [b]
  divisor: 2
  missing: drop
  layout: auto)");
}

// It stands in where a job has no `partition` to parse.
TEST(JobKeysTest, APartitionMadeInCodeHasTheTablesDefaults) {
  const DataSpec data =
      parse_test_job("{rounds: 1, model: logistic, data: {train: a.npz, partition: {}}}").data;
  EXPECT_EQ(data.partition.value().kind, PartitionSpec().kind);
  EXPECT_EQ(data.partition.value().clients, data.partition_default);
}

}  // namespace
}  // namespace covey
