// What the root and its helpers say, as CBOR. All run the same build, so nothing here is a stored format.
#pragma once

#include <algorithm>
#include <nlohmann/json.hpp>

#include "cluster/group.h"
#include "cluster/shares.h"
#include "federation/trainer.h"

namespace covey {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(RandomKey, low, high)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ClientTask, client, key)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(UpdateFactor, parameters, statistics)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Metrics, loss_sum, correct, count, judged, weight_surplus)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ClassCounts, labels, predicted, hits)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ErrorSums, count, mean, scatter, absolute, squared)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ScoreBin, log_odds, positives, negatives)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Predictions, kind, width, classes, confusion, top5_hits, ranks, errors)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Tallies, metrics, predictions)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ClientReport, client, examples, train, fault, remedy, rank, steps)

namespace cluster {

using Message = nlohmann::json;

// Sum and Weights start a pass along the tree. Leave, Weights and State have no reply. An error may replace
// any reply.
enum class Order { Survey, Open, Weights, State, Train, Fetch, FetchState, Sum, Evaluate, Usage, Leave };

// What a helper has added to its sum for one run, in the order that it trained them.
struct Trained {
  std::vector<ClientReport> reports;
  std::vector<double> norms;  // if the algorithm reads them
  std::vector<UpdateFactor> factors;
  double weighted_steps = 0;
};

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(RankResources, host, binding, cores, gpus)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(DeviceAssignment, gpu, sharers, turn)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Trained, reports, norms, factors, weighted_steps)

inline Message pack_tensors(const Tensors& tensors) {
  Message names = Message::array();
  for (const TensorInfo& tensor : tensors.entries())
    names.push_back({tensor.name, to_string(tensor.type), tensor.shape});
  const auto* bytes = reinterpret_cast<const uint8_t*>(tensors.bytes().data());
  return {{"tensors", std::move(names)},
          {"bytes", Message::binary(std::vector(bytes, bytes + tensors.bytes().size()))}};
}

inline Tensors unpack_tensors(const Message& message) {
  const std::span<const std::byte> bytes = std::as_bytes(std::span(message.at("bytes").get_binary()));
  Tensors tensors;
  for (const Message& tensor : message.at("tensors")) {
    const std::span<std::byte> target =
        tensors.add(tensor.at(0), number_type_named(tensor.at(1)).value(), tensor.at(2));
    std::ranges::copy(bytes.subspan(tensors.entries().back().offset, target.size()), target.begin());
  }
  return tensors;
}

inline void send_message(Group& group, int to, const Message& message) {
  const std::vector<uint8_t> bytes = Message::to_cbor(message);
  group.send(to, std::as_bytes(std::span(bytes)));
}

inline Message receive_message(Group& group, int from) {
  std::vector<uint8_t> bytes(group.await(from));
  group.receive(from, std::as_writable_bytes(std::span(bytes)));
  return Message::from_cbor(bytes);
}

}  // namespace cluster
}  // namespace covey
