#include "app/own_algorithm.h"

#include "app/run_python.h"
#include "base/json.h"
#include "eager/own_workers.h"
#include "federation/algorithm.h"
#include "federation/hook_caller.h"

namespace covey {
namespace {

// It keeps nothing from call to call, so one serves all the runs of a sweep.
struct HookProcess {
  explicit HookProcess(const Job& job)
      : workers(job, {"hooks"}, hook_worker_command(script.path()), "cpu", 1) {}

  workers::KeptFolder script;
  eager::OwnWorkers workers;
  Descriptor file = memory_file("covey-hooks");
};

class PythonHooks final : public HookCaller {
 public:
  explicit PythonHooks(const Job& job) : algorithm_(describe_algorithm(job)) {
    static std::weak_ptr<HookProcess> running;
    process_ = running.lock();
    if (!process_) running = process_ = std::make_shared<HookProcess>(job);
  }

  HookResult call(nlohmann::json request, const Tensors& tensors) override {
    request["algorithm"] = algorithm_;
    HookResult result;
    process_->workers.run(
        {process_->workers.task(workers::Task::Kind::Evaluate, 0, request.value("round", 0), request)},
        store(tensors, process_->file.get()), [&](workers::Outcome& outcome) {
          result = {load(outcome.reply.value().stored),
                    nlohmann::json::parse(outcome.reply.value().structure)};
        });
    return result;
  }

 private:
  nlohmann::json algorithm_;
  std::shared_ptr<HookProcess> process_;
};

nlohmann::json shapes_of_weights(const Graph& graph) {
  nlohmann::json shapes = nlohmann::json::array();
  for (const Parameter& parameter : graph.parameters()) {
    if (parameter.role == Parameter::Role::Trained && !parameter.is_personal)
      shapes.push_back({parameter.name, parameter.shape});
  }
  return shapes;
}

}  // namespace

void open_own_algorithm(Job& job) {
  AlgorithmSpec& spec = job.algorithm;
  if (!spec.is_own() || spec.caller) return;
  require_readable(spec.source.file);
  spec.caller = std::make_shared<PythonHooks>(job);
  spec.caller->call({{"kind", "describe"}}, {}).said.at("hooks").get_to(spec.hooks);
  make_algorithm(job);
}

std::string trace_rule(const Job& job, const Graph& graph, int facts,
                       const std::vector<std::string>& shared) {
  return json_text(job.algorithm.caller
                       ->call({{"kind", "trace"},
                               {"weights", shapes_of_weights(graph)},
                               {"facts", facts},
                               {"shared", shared},
                               {"has_personal", !job.model.personal.empty()}},
                              {})
                       .said);
}

std::vector<TensorInfo> own_state_layout(const Job& job, const Graph& graph) {
  if (!job.algorithm.hooks.contains("client_state")) return {};
  std::vector<TensorInfo> layout;
  const HookResult result =
      job.algorithm.caller->call({{"kind", "layout"}, {"weights", shapes_of_weights(graph)}}, {});
  for (const nlohmann::json& tensor : result.said.at("state"))
    layout.push_back({tensor.at(0), number_type_named(tensor.at(1)).value(), tensor.at(2)});
  return layout;
}

}  // namespace covey
