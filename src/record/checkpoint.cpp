#include "record/checkpoint.h"

#include <algorithm>
#include <cstring>
#include <nlohmann/json.hpp>

#include "base/checksum.h"
#include "base/error.h"
#include "base/text.h"
#include "tensor/safetensors.h"

namespace covey {
namespace {

using Json = nlohmann::json;

constexpr std::string_view kMagic = "COVEYCKP";
constexpr const char* kFormat = "1";
constexpr const char* kWeightsPrefix = "weights/";
constexpr const char* kVelocityPrefix = "velocity/";

// Copies the tensors whose names start with `old_prefix`, under `new_prefix`.
void copy_group(const Tensors& from, std::string_view old_prefix, Tensors& to,
                const std::string& new_prefix) {
  for (const TensorInfo& tensor : from.entries()) {
    if (!tensor.name.starts_with(old_prefix)) continue;
    std::ranges::copy(
        from.bytes(tensor),
        to.add(new_prefix + tensor.name.substr(old_prefix.size()), tensor.type, tensor.shape).begin());
  }
}

Tensors grouped(const ModelState& model) {
  Tensors tensors;
  copy_group(model.weights, "", tensors, kWeightsPrefix);
  copy_group(model.velocity, "", tensors, kVelocityPrefix);
  return tensors;
}

Json state_of(const RunSetup& setup, const RunProgress& progress) {
  Json state = {{"identity", setup.identity},  {"settings", setup.settings},
                {"device", setup.device},      {"parallel", setup.parallel},
                {"round", progress.round},     {"log_bytes", progress.log_bytes},
                {"seconds", progress.seconds}, {"round_times", progress.round_times.counts}};
  if (progress.test) {
    state["test"] = {{"round", progress.test_round},
                     {"loss_sum", progress.test->loss_sum},
                     {"correct", progress.test->correct},
                     {"count", progress.test->count}};
  }
  return state;
}

void read_state(const Json& state, RunSetup& setup, RunProgress& progress) {
  state.at("identity").get_to(setup.identity);
  state.at("settings").get_to(setup.settings);
  state.at("device").get_to(setup.device);
  state.at("parallel").get_to(setup.parallel);
  state.at("round").get_to(progress.round);
  state.at("log_bytes").get_to(progress.log_bytes);
  state.at("seconds").get_to(progress.seconds);
  state.at("round_times").get_to(progress.round_times.counts);
  if (!state.contains("test")) return;
  const Json& test = state.at("test");
  test.at("round").get_to(progress.test_round);
  progress.test = Metrics{test.at("loss_sum"), test.at("correct"), test.at("count")};
}

}  // namespace

std::string encode_checkpoint(const Checkpoint& checkpoint) {
  const std::string body = encode_safetensors(
      grouped(checkpoint.model),
      {{"format", kFormat}, {"state", state_of(checkpoint.setup, checkpoint.progress).dump()}});
  const uint64_t sum = checksum_of(body);
  return std::string(kMagic) + std::string(reinterpret_cast<const char*>(&sum), sizeof sum) + body;
}

std::optional<Checkpoint> decode_checkpoint(std::string_view bytes, const std::string& origin) {
  uint64_t sum = 0;
  if (!bytes.starts_with(kMagic) || bytes.size() < kMagic.size() + sizeof sum) return std::nullopt;
  std::memcpy(&sum, bytes.data() + kMagic.size(), sizeof sum);
  bytes.remove_prefix(kMagic.size() + sizeof sum);
  if (checksum_of(bytes) != sum) return std::nullopt;

  TensorFile file = decode_safetensors(bytes, origin);
  if (file.metadata["format"] != kFormat) {
    throw bad_input(fmt::format("{} has format {}, and this version of Covey reads format {}", origin,
                                in_quotes(file.metadata["format"]), kFormat),
                    "resume with the version of Covey that wrote it, or a later one");
  }
  Checkpoint checkpoint;
  try {
    read_state(Json::parse(file.metadata["state"]), checkpoint.setup, checkpoint.progress);
  } catch (const Json::exception&) {
    return std::nullopt;
  }
  copy_group(file.tensors, kWeightsPrefix, checkpoint.model.weights, "");
  copy_group(file.tensors, kVelocityPrefix, checkpoint.model.velocity, "");
  return checkpoint;
}

}  // namespace covey
