#include "federation/client_rule.h"

#include <algorithm>

#include "base/error.h"

namespace covey {

std::vector<VectorTerm> ClientRule::terms() const {
  std::vector<VectorTerm> all = offset;
  for (const StateVector& vector : state) all.insert(all.end(), vector.next.begin(), vector.next.end());
  if (update) all.insert(all.end(), update->begin(), update->end());
  return all;
}

Tensors state_for_clients(const Tensors& server_state, bool with_initial) {
  Tensors sent;
  for (const TensorInfo& tensor : server_state.entries()) {
    if (with_initial ? is_for_clients(tensor.name) : tensor.name.starts_with(kSharedPrefix))
      sent.add_copy(tensor.name, server_state, tensor);
  }
  return sent;
}

std::vector<TensorInfo> without_sent_state(std::vector<TensorInfo> tensors) {
  std::erase_if(tensors, [](const TensorInfo& tensor) { return tensor.name.starts_with(kSentStatePrefix); });
  return tensors;
}

Tensors initial_client_state(const std::vector<TensorInfo>& layout, const Tensors& weights,
                             const Tensors& server_state) {
  const std::string own = std::string(kPersonal) + "/";
  Tensors state;
  state.reserve(layout);
  for (const TensorInfo& tensor : layout) {
    const std::span<std::byte> target = state.add(tensor.name, tensor.type, tensor.shape);
    std::span<const std::byte> source;
    if (const TensorInfo* stated = server_state.find(kInitialPrefix + tensor.name)) {
      source = server_state.bytes(*stated);
    } else if (tensor.name.starts_with(own)) {
      source = weights.bytes(weights.at(tensor.name.substr(own.size())));
    }
    ensure(source.empty() || source.size() == target.size(),
           "a client's initial state has the model's shapes");
    std::ranges::copy(source, target.begin());
  }
  return state;
}

Tensors own_model(Tensors weights, const Tensors& client_state,
                  const std::map<std::string, std::string>& aliases) {
  Tensors own = with_prefix_removed(client_state, std::string(kPersonal) + "/");
  for (const auto& [alias, name] : aliases) {
    if (const TensorInfo* tensor = client_state.find(fmt::format("{}/{}", kPersonal, name)))
      own.add_copy(alias, client_state, *tensor);
  }
  return own.entries().empty() ? std::move(weights) : overlaid(weights, own);
}

}  // namespace covey
