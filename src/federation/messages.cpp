#include "federation/messages.h"

#include "base/error.h"
#include "tensor/stored_tensors.h"

namespace covey {
namespace {

void add_multiple(std::span<float> sum, const Tensors& source, const TensorInfo& tensor, double factor) {
  std::vector<float> values(sum.size());
  convert(tensor.type, source.bytes(tensor).data(), std::span(values));
  for (size_t at = 0; at < sum.size(); ++at) sum[at] += static_cast<float>(factor) * values[at];
}

}  // namespace

ClientFacts facts_of(const RoundRequest& request, const ClientReport& report) {
  return {static_cast<double>(report.steps), request.local.lr, static_cast<double>(report.examples)};
}

double multiple_of_update(const Combination& part, const ClientFacts& facts) {
  return !part.empty() && part.front().of == VectorTerm::Of::Update ? part.front().times(facts) : 0;
}

Tensors traced_messages(const TracedRule& rule, GlobalModel& model,
                        const std::function<Tensors(int part)>& updates, std::span<const ClientFacts> clients,
                        std::span<const double> shares) {
  Tensors all;
  for (int number = 0; const auto& [name, terms] : rule.messages) {
    Tensors part = parameters_of(updates(number++), model);
    for (const VectorTerm& term : terms) {
      if (term.of == VectorTerm::Of::Update) continue;
      double factor = 0;
      for (size_t client = 0; client < clients.size(); ++client)
        factor += shares[client] * term.times(clients[client]);
      const Tensors known = term.of == VectorTerm::Of::Shared
                                ? with_prefix_removed(model.server_state(),
                                                      kSharedPrefix + rule.client.shared.at(term.index) + "/")
                                : model.fetch_weights();
      for (const TensorInfo& tensor : part.entries())
        add_multiple(part.floats(tensor), known, known.at(tensor.name), factor);
    }
    all.add_all(name + "/", part);
  }
  return all;
}

void add_message(Tensors& sum, const Tensors& message, double factor) {
  const bool is_first = sum.entries().empty();
  for (const TensorInfo& tensor : message.entries()) {
    if (is_first) sum.add_floats(tensor.name, tensor.shape);
    const TensorInfo* own = sum.find(tensor.name);
    if (own == nullptr || own->shape != tensor.shape ||
        (!is_first && sum.entries().size() != message.entries().size())) {
      throw bad_input(
          "algorithm: `reply` gives two clients messages of other names or shapes, which have no mean",
          "return the same tensors for every client, or write `combine`");
    }
    add_multiple(sum.floats(*own), message, tensor, factor);
  }
}

void scale_floats(Tensors& tensors, double factor) {
  for (const TensorInfo& tensor : tensors.entries()) {
    for (float& value : tensors.floats(tensor)) value = static_cast<float>(value * factor);
  }
}

Tensors parameters_of(const Tensors& tensors, const GlobalModel& model) {
  std::vector<TensorInfo> chosen;
  for (const ChangingTensor& tensor : model.changing_tensors()) {
    if (!tensor.is_statistic) chosen.push_back(tensors.at(tensor.name));
  }
  Tensors parameters;
  parameters.reserve(chosen);
  for (const TensorInfo& tensor : chosen) parameters.add_copy(tensor.name, tensors, tensor);
  return parameters;
}

}  // namespace covey
