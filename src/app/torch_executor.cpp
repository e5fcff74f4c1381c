#include "app/torch_executor.h"

#include "app/fit_model.h"
#include "app/load_loss.h"
#include "app/model_weights.h"
#include "app/own_algorithm.h"
#include "app/run_python.h"
#include "app/scoring.h"
#include "base/checksum.h"
#include "base/log.h"
#include "record/adapter.h"

namespace covey {
namespace {

void list_tensors(const eager::Module& module, Graph& graph) {
  using Role = Parameter::Role;
  const TensorRoles& roles = module.roles;
  for (const TensorInfo& tensor : module.weights.entries()) {
    if (roles.aliases.contains(tensor.name)) continue;
    Parameter parameter{.name = tensor.name, .shape = tensor.shape, .type = tensor.type};
    if (roles.frozen.contains(tensor.name)) {
      parameter.role = Role::OnHost;
    } else if (std::ranges::count(roles.buffers, tensor.name) > 0) {
      parameter.role = Role::Statistic;
    }
    for (const auto& [alias, name] : roles.aliases) {
      if (name == tensor.name) parameter.aliases.push_back(alias);
    }
    graph.add_parameter(std::move(parameter));
  }
}

}  // namespace

TorchExecutor::TorchExecutor(Job& job, LoadedData data, const std::string& device,
                             std::optional<int> parallel, bool follows_native)
    : data_(std::move(data)), model_(empty_model(job, data_.dataset)) {
  Dataset& dataset = data_.dataset;
  // So that it starts from the native engine's weights.
  if (!job.model.is_imported()) add_named_model(job, dataset, model_.graph);
  std::optional<log::Hush> hush;
  if (follows_native) hush.emplace();
  clients_ = arrange_clients(job, dataset.clients);
  trainer_.emplace(job, dataset, clients_.training ? *clients_.training : dataset.clients,
                   clients_.held ? &*clients_.held : nullptr,
                   torch_worker_command(job, python_context(job, dataset, model_.input), folder_.path()),
                   device, parallel);
  hush.reset();

  eager::Module module = trainer_->describe();
  if (job.model.is_imported()) list_tensors(module, model_.graph);
  require_frozen_names(job, model_.graph);
  if (module.outputs != 0) require_outputs(job, dataset, module.outputs);
  for (const auto& [name, as_integers] : module.arrays) use_array(job, dataset, name, as_integers);
  if (module.takes_integers) give_raw_values(job, dataset);
  const int classes = loss_of(job) == Loss::BinaryCrossEntropy ? 2 : module.outputs;
  trainer_->share_data(job.model.loss_settings.has_weights() ? class_weights(job, dataset, classes)
                                                             : std::vector<float>());
  if (!module.adapter.empty()) model_.metadata[kAdapterKey] = module.adapter;
  model_.exported = std::move(module.weights);
  model_.fingerprint = checksum(model_.exported.bytes());
  precision_ = module.precision;
  mark_personal(job, model_.graph, module.norms);
  model_.form = output_form(job, dataset, module.classes, module.width);
  model_.form.are_chances = module.gives_chances;
  trainer_->set_scoring(scoring_of(job, model_));
  trainer_->set_tensors(model_.graph.parameters(), own_state_layout(job, model_.graph));
}

void TorchExecutor::set_model(const ModelState& state, int round) {
  trainer().set_model(state, roles_of(model_.graph), round);
}

void fall_back_to_torch(const Job& job, const Unsupported& cause) {
  if (!job.allows_torch()) throw Unsupported(cause);
  log::warning(fmt::format("engine: torch, which is slower, since the native engine would not be exact. {}",
                           cause.what()));
}

}  // namespace covey
