#include "tensor/safetensors.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <fstream>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/portable.h"
#include "base/text.h"
#include "base/units.h"

namespace covey {
namespace {

using Json = nlohmann::json;
using Kind = ElementType::Kind;

constexpr const char* kMetadataKey = "__metadata__";
constexpr uint64_t kLongestHeader = 16 * kMiB;
constexpr int kDeepestHeader = 4;

struct NamedType {
  std::string_view name;
  ElementType type;
};

constexpr std::array<NamedType, 13> kTypes{{{"BOOL", {Kind::Bool, 1}},
                                            {"U8", {Kind::Unsigned, 1}},
                                            {"U16", {Kind::Unsigned, 2}},
                                            {"U32", {Kind::Unsigned, 4}},
                                            {"U64", {Kind::Unsigned, 8}},
                                            {"I8", {Kind::Signed, 1}},
                                            {"I16", {Kind::Signed, 2}},
                                            {"I32", {Kind::Signed, 4}},
                                            {"I64", {Kind::Signed, 8}},
                                            {"BF16", {Kind::BrainFloat, 2}},
                                            {"F16", {Kind::Float, 2}},
                                            {"F32", {Kind::Float, 4}},
                                            {"F64", {Kind::Float, 8}}}};

Error invalid(const std::string& origin, const std::string& detail) {
  return bad_input(fmt::format("{} is not a valid safetensors file: {}", origin, detail),
                   "copy the file again, or save the weights with safetensors.torch.save_file");
}

// Here `offset` is where the tensor starts in the file's data.
TensorInfo parse_entry(const std::string& name, const Json& entry, int64_t data_bytes,
                       const std::string& origin) {
  const auto type_name = entry.at("dtype").get<std::string>();
  const auto* type = std::ranges::find(kTypes, type_name, &NamedType::name);
  if (type == kTypes.end()) {
    throw invalid(origin,
                  fmt::format("tensor {} has the unknown type {}", in_quotes(name), in_quotes(type_name)));
  }
  const auto is_size = [](const Json& value) {
    return value.is_number_unsigned() && value.get<int64_t>() >= 0;
  };
  for (const char* key : {"shape", "data_offsets"}) {
    if (!std::all_of(entry.at(key).begin(), entry.at(key).end(), is_size)) {
      throw invalid(origin, fmt::format("the {} of tensor {} must be whole numbers", key, in_quotes(name)));
    }
  }
  const auto shape = entry.at("shape").get<Shape>();
  const auto [begin, end] = entry.at("data_offsets").get<std::array<int64_t, 2>>();
  if (end > data_bytes) {
    throw invalid(origin, fmt::format("it is truncated: tensor {} ends at byte {} of {}", in_quotes(name),
                                      end, data_bytes));
  }
  if (end - begin != element_count(shape, type->type.bytes)) {
    throw invalid(origin, fmt::format("tensor {} has shape {} but {} bytes", in_quotes(name),
                                      to_string(shape), end - begin));
  }
  return {name, type->type, shape, begin};
}

TensorFileOutline read_header(const Json& header, int64_t data_bytes, const std::string& origin) {
  if (!header.is_object()) throw invalid(origin, "its header is not a JSON object");
  TensorFileOutline file;
  std::vector<TensorInfo>& stored = file.tensors;
  for (const auto& [name, entry] : header.items()) {
    if (name == kMetadataKey) {
      if (!entry.is_null()) file.metadata = entry.get<Metadata>();
    } else {
      stored.push_back(parse_entry(name, entry, data_bytes, origin));
    }
  }
  // An empty tensor shares its offset with the next.
  std::ranges::stable_sort(
      stored, {}, [](const TensorInfo& tensor) { return std::pair(tensor.offset, tensor.byte_count()); });
  int64_t used = 0;
  for (const TensorInfo& tensor : stored) {
    const int64_t bytes = element_count(tensor.shape, tensor.type.bytes);
    if (bytes > 0 && tensor.offset < std::exchange(used, tensor.offset + bytes)) {
      throw invalid(origin, fmt::format("tensor {} overlaps another", in_quotes(tensor.name)));
    }
  }
  return file;
}

}  // namespace

Pieces encode_safetensors(const std::vector<TensorGroup>& groups, const Metadata& metadata) {
  Json header = {{kMetadataKey, metadata}};
  Pieces file;
  size_t used = 0;
  for (const auto& [prefix, tensors] : groups) {
    for (const TensorInfo& tensor : tensors->entries()) {
      const auto* type = std::ranges::find(kTypes, tensor.type, &NamedType::type);
      ensure(type != kTypes.end(), "safetensors knows the tensor's type");
      const std::span<const std::byte> bytes = tensors->bytes(tensor);
      header[prefix + tensor.name] = {
          {"dtype", type->name}, {"shape", tensor.shape}, {"data_offsets", {used, used + bytes.size()}}};
      file.rest.emplace_back(reinterpret_cast<const char*>(bytes.data()), bytes.size());
      used += bytes.size();
    }
  }
  std::string text = header.dump();
  text.resize(round_up(text.size(), 8), ' ');
  const uint64_t length = text.size();
  file.head = std::string(reinterpret_cast<const char*>(&length), sizeof length) + text;
  return file;
}

Pieces encode_model(const Tensors& weights, Metadata metadata) {
  metadata["format"] = "pt";
  return encode_safetensors({{"", &weights}}, metadata);
}

TensorFileOutline outline_safetensors(std::string_view bytes, const std::string& origin) {
  uint64_t length = 0;
  if (bytes.size() < sizeof length) throw invalid(origin, "it is truncated inside its header");
  std::memcpy(&length, bytes.data(), sizeof length);
  bytes.remove_prefix(sizeof length);
  if (length > bytes.size() || length > kLongestHeader) {
    throw invalid(origin,
                  fmt::format("its header claims to be {} bytes long; the file holds {} and the limit is {}",
                              length, bytes.size(), format_bytes(kLongestHeader)));
  }
  const auto refuse_depth = [&](int depth, Json::parse_event_t /*event*/, const Json& /*value*/) {
    if (depth > kDeepestHeader) throw invalid(origin, "its header is nested too deeply");
    return true;
  };
  try {
    TensorFileOutline file = read_header(Json::parse(bytes.substr(0, length), refuse_depth),
                                         std::ssize(bytes.substr(length)), origin);
    for (TensorInfo& tensor : file.tensors) tensor.offset += static_cast<int64_t>(sizeof length + length);
    return file;
  } catch (const Json::exception& problem) {
    throw invalid(
        origin, fmt::format("its header is malformed ({})", std::string_view(problem.what()).substr(0, 200)));
  }
}

Metadata read_metadata(const Path& path) {
  std::ifstream file(path, std::ios::binary);
  uint64_t length = 0;
  if (!file.read(reinterpret_cast<char*>(&length), sizeof length) || length > kLongestHeader) return {};
  std::string header(length, '\0');
  file.read(header.data(), std::ssize(header));
  const auto keeps = [](int depth, Json::parse_event_t /*event*/, const Json& /*value*/) {
    return depth <= 2;
  };
  try {
    return Json::parse(header, keeps).at(kMetadataKey).get<Metadata>();
  } catch (const Json::exception&) {
    return {};
  }
}

TensorFile decode_safetensors(std::string_view bytes, const std::string& origin) {
  const TensorFileOutline outline = outline_safetensors(bytes, origin);
  TensorFile file{{}, outline.metadata};
  file.tensors.reserve(outline.tensors);
  for (const TensorInfo& tensor : outline.tensors) {
    const std::span<std::byte> target = file.tensors.add(tensor.name, tensor.type, tensor.shape);
    if (!target.empty()) std::memcpy(target.data(), bytes.data() + tensor.offset, target.size());
  }
  return file;
}

}  // namespace covey
