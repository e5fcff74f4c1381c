// What the root and its helpers say, as CBOR. All run the same build, so nothing here is a stored format.
#pragma once

#include <cstring>
#include <nlohmann/json.hpp>

#include "cluster/group.h"
#include "cluster/shares.h"
#include "engine/weight_layout.h"
#include "federation/trainer.h"

namespace covey {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(RandomKey, low, high)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ClientTask, client, key)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(UpdateFactor, parameters, statistics)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Metrics, loss_sum, correct, count, judged, weight_surplus)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ClientReport, client, examples, train, fault, remedy, rank, steps)

namespace cluster {

using Message = nlohmann::json;

// Sum and Weights start a pass along the tree. Leave and Weights have no reply. An error may replace any
// reply.
enum class Order { Survey, Open, Weights, Train, Fetch, Sum, Evaluate, Usage, Leave };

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

// These two carry every changing tensor: an update, or an offset.
inline Message pack_tensors(const WeightLayout& layout, const Tensors& tensors) {
  const std::vector<float> floats = layout.pack(tensors, WeightLayout::Part::Changing);
  const auto* bytes = reinterpret_cast<const uint8_t*>(floats.data());
  return Message::binary(std::vector(bytes, bytes + std::span(floats).size_bytes()));
}

inline Tensors unpack_tensors(const WeightLayout& layout, const Message& packed) {
  std::vector<float> floats(packed.get_binary().size() / sizeof(float));
  std::memcpy(floats.data(), packed.get_binary().data(), std::span(floats).size_bytes());
  return layout.unpack(floats, WeightLayout::Part::Changing);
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
