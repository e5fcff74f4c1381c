#include "app/hook_loss.h"

#include "app/load_loss.h"
#include "app/own_algorithm.h"
#include "app/run_python.h"
#include "base/checksum.h"
#include "base/text.h"
#include "federation/traced_rule.h"
#include "model/unsupported.h"

namespace covey {
namespace {

// As python/covey_export/hook_loss.py writes it.
nlohmann::json uses_in(const Path& folder) {
  return nlohmann::json::parse(read_file(folder / "uses.json"));
}

// From ["start"], ["state", KEY] or ["shared", KEY].
Given given_as(const nlohmann::json& vector, const ClientRule& rule) {
  if (vector.at(0) == "start") return {};
  const std::string key = vector.at(1);
  if (vector.at(0) == "shared")
    return {Space::Shared, static_cast<int>(std::ranges::find(rule.shared, key) - rule.shared.begin())};
  const auto found = std::ranges::find(rule.state, key, &StateVector::name);
  ensure(found != rule.state.end(), "a loss reads only state that its client has");
  return {Space::State, static_cast<int>(found - rule.state.begin())};
}

void require_compilable(const Job& job, const Graph& graph, const nlohmann::json& uses) {
  const auto refuse = [&](const char* problem, const char* hint) {
    throw Unsupported(job.error("algorithm", problem, hint));
  };
  if (job.evaluate.finetune > 0)
    refuse("the native engine has one loss, and fine-tuning would need another than the hook",
           "remove evaluate.finetune");
  if (!job.model.personal.empty() && uses.at("calls").size() + uses.at("tensors").size() > 0)
    refuse("its loss reads other weights, which the native engine does not mix with personal ones",
           "remove `personal`");
  if (uses.at("calls").empty()) return;
  if (job.model.source.file.extension() == ".keras")
    refuse("its loss runs a Keras model on other weights", "use a PyTorch model");
  if (std::ranges::count(graph.parameters(), Parameter::Role::Statistic, &Parameter::role) > 0)
    refuse("its loss runs the model on other weights, which would move its running statistics",
           "use GroupNorm or LayerNorm");
}

}  // namespace

int place_of_logits(const Path& folder) {
  return std::filesystem::exists(folder / "uses.json") ? uses_in(folder).at("logits").get<int>() : 0;
}

void compile_hook_loss(const Job& job, const Path& folder, Dataset& dataset, Model& model, ValueId data_input,
                       const torch::Imported& imported, const std::function<torch::Imported()>& add_layers) {
  Graph& graph = model.graph;
  const nlohmann::json uses = uses_in(folder);
  require_compilable(job, graph, uses);
  const int facts = uses.at("facts");
  model.rule = trace_rule(job, graph, facts, uses.at("shared"));
  const ClientRule rule = parse_traced_rule(model.rule).client;

  std::vector<torch::Traced> inputs = imported.results;
  for (const nlohmann::json& vector : uses.at("calls")) {
    const Given given = given_as(vector, rule);
    graph.begin_replay(data_input, given.space, given.vector);
    std::ranges::copy(add_layers().results, std::back_inserter(inputs));
    graph.end_replay();
  }
  for (const nlohmann::json& tensor : uses.at("tensors")) {
    const std::optional<ParameterId> found = graph.find_parameter(tensor.at(1));
    if (!found || !graph.has_role(*found, Parameter::Role::Trained))
      throw Unsupported(job.error("algorithm",
                                  fmt::format("its loss reads {}, which the engine does not train",
                                              in_quotes(tensor.at(1).get<std::string>())),
                                  "leave it out"));
    ParameterId id = *found;
    if (tensor.at(0).at(0) != "weights") {
      const Given given = given_as(tensor.at(0), rule);
      id = graph.add_given({given.space, given.vector, id}, graph.parameter(id).shape);
    }
    inputs.push_back({parameter_value(graph, id)});
  }
  if (facts > 0) inputs.push_back({parameter_value(graph, graph.add_given({Space::Numbers}, {facts}))});

  const torch::Exported loss = torch::read_pt2(folder / kLossArchive, describe(job.algorithm.source));
  add_hook_loss(loss, job, dataset, graph, imported.first_input.value_or(data_input), imported.output,
                inputs);
  model.structure = checksum_of(std::array{loss.structure()}, model.structure);
}

}  // namespace covey
