#include "job/algorithm_spec.h"

#include "base/text.h"
#include "job/section.h"

namespace covey {
namespace {

// Papers name these as algorithms. Here each is a setting, so that it goes with any algorithm.
void refuse_setting_as_algorithm(const Section& job) {
  const std::map<std::string, std::string> settings{{"fedprox", "local: {prox: 0.01}"},
                                                    {"fedavgm", "server: {momentum: 0.9}"},
                                                    {"fedadam", "server: {optimizer: adam, lr: 0.01}"},
                                                    {"fedyogi", "server: {optimizer: yogi, lr: 0.01}"},
                                                    {"fedadagrad", "server: {optimizer: adagrad, lr: 0.01}"}};
  const Document* name = job.find("algorithm");
  if (name != nullptr && name->kind == Document::Kind::Map) name = name->find("name");
  if (name == nullptr || !settings.contains(lower_case(name->text))) return;
  throw job.error("algorithm", name->text + " is not named here, since it goes with any algorithm",
                  "remove it, and set " + settings.at(lower_case(name->text)));
}

double read_parameter(const Section& parameters, const std::string& key) {
  switch (parameters.row(key).type.at(0).kind) {
    case JobKey::Form::Boolean:
      return parameters.boolean(key) ? 1 : 0;
    case JobKey::Form::Integer:
      return static_cast<double>(parameters.integer(key));
    default:
      return parameters.number(key);
  }
}

}  // namespace

AlgorithmSpec parse_algorithm(const Section& job, const std::vector<KeyChoice>& choices) {
  refuse_setting_as_algorithm(job);
  const auto [choice, parameters] = job.select("algorithm", choices);
  AlgorithmSpec spec{choice.name};
  for (const std::string& key : parameters.keys()) spec.parameters[key] = read_parameter(parameters, key);
  return spec;
}

}  // namespace covey
