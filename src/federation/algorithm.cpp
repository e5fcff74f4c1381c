#include "federation/algorithm.h"

namespace covey {

std::map<std::string, std::span<float>> direction_of(const ServerRound& round, ServerUpdate& update) {
  if (!update.direction) update.direction = round.model.fetch_mean(update.divisor);
  Tensors& direction = *update.direction;
  std::map<std::string, std::span<float>> parameters;
  for (const ChangingTensor& tensor : round.model.changing_tensors()) {
    if (!tensor.is_statistic) parameters[tensor.name] = direction.floats(direction.at(tensor.name));
  }
  return parameters;
}

std::span<float> server_values(GlobalModel& model, const std::string& prefix, const ChangingTensor& tensor) {
  Tensors& state = model.server_state();
  const TensorInfo* found = state.find(prefix + tensor.name);
  return found != nullptr ? state.floats(*found) : state.add_floats(prefix + tensor.name, tensor.shape);
}

ClientRule client_rule_of(const Algorithm& algorithm) {
  ClientRule rule;
  algorithm.client_rule(rule);
  return rule;
}

RoundRequest request_of(const Job& job, const Algorithm& algorithm, int round) {
  RoundRequest request{{}, job.local.in_round(round), round};
  algorithm.gradient(round, request.gradient);
  return request;
}

}  // namespace covey
