#include "job/algorithm_spec.h"

#include "base/text.h"
#include "job/section.h"

namespace covey {
namespace {

const Document* written_name(const Section& job) {
  const Document* name = job.find("algorithm");
  return name != nullptr && name->kind == Document::Kind::Map ? name->find("name") : name;
}

AlgorithmSpec parse_own_class(const Section& job, const Path& folder) {
  const std::string& name = written_name(job)->text;
  const size_t mark = name.rfind(".py:");
  if (mark == std::string::npos || name.ends_with(':'))
    throw job.error("algorithm", "a Python file needs the name of a class", "write algorithm: FILE.py:CLASS");
  AlgorithmSpec spec{.name = printable(name),
                     .source = {absolute_path(name.substr(0, mark + 3), folder), name.substr(mark + 4)}};
  if (job.has("algorithm", Document::Kind::Map)) spec.arguments = *job.find("algorithm");
  spec.arguments.erase("name");
  Document resolved = spec.arguments;
  resolved.set("name", Document::scalar(spec.source.file.string() + ":" + spec.source.function));
  job.record("algorithm", std::move(resolved));
  return spec;
}

// Papers name these as algorithms. Here each is a setting, so that it goes with any algorithm.
void refuse_setting_as_algorithm(const Section& job) {
  const std::map<std::string, std::string> settings{
      {"fedprox", "local: {prox: 0.01}"},
      {"fedavgm", "server: {momentum: 0.9}"},
      {"fedadam", "server: {optimizer: adam, lr: 0.01}"},
      {"fedyogi", "server: {optimizer: yogi, lr: 0.01}"},
      {"fedadagrad", "server: {optimizer: adagrad, lr: 0.01}"},
      {"fedper", "personal: [\"fc.*\"], with the name of the model's last layer"},
      {"fedbn", "personal: [norms]"},
      {"krum", "server: {aggregate: krum}"}};
  const Document* name = written_name(job);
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

AlgorithmSpec parse_algorithm(const Section& job, const Path& folder, const std::vector<KeyChoice>& choices,
                              bool is_at_site) {
  const Document* name = written_name(job);
  if (name != nullptr && !is_at_site && name->text.find(".py") != std::string::npos)
    return parse_own_class(job, folder);
  if (const Document* rule = name != nullptr ? job.find("algorithm")->find("rule") : nullptr;
      is_at_site && rule != nullptr && name->text == kTraced)
    return {.name = kTraced, .rule = rule->text};
  refuse_setting_as_algorithm(job);
  const auto [choice, parameters] = job.select("algorithm", choices);
  AlgorithmSpec spec{choice.name};
  for (const std::string& key : parameters.keys()) spec.parameters[key] = read_parameter(parameters, key);
  return spec;
}

}  // namespace covey
