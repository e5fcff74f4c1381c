#include "model/torch/exported.h"

#include "base/checksum.h"

namespace covey::torch {

uint64_t Exported::fingerprint() const {
  uint64_t sum = 0;
  for (const TensorInfo& tensor : tensors.entries()) sum = checksum(tensors.bytes(tensor), sum);
  for (const StateEntry& entry : state) {
    sum = checksum_of(entry.name + (entry.trained ? "+" : "-") + entry.same_as, sum);
  }
  for (const Node& node : nodes) {
    sum = checksum_of(node.op, sum);
    for (const auto& [key, argument] : node.arguments) {
      sum = checksum_of(argument.numbers, checksum_of(key, sum));
      for (const std::string& name : argument.names) sum = checksum_of(name, sum);
    }
  }
  return sum;
}

}  // namespace covey::torch
