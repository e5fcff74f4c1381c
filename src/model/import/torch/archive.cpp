#include "model/import/torch/archive.h"

#include <algorithm>
#include <cstring>

#include "base/machine.h"
#include "base/text.h"
#include "base/units.h"

namespace covey::torch {
namespace {

constexpr int64_t kLargestJson = 32 * kMiB;
constexpr int kDeepestJson = 64;
constexpr const char* kExportHint =
    "save the model with torch.export.save(torch.export.export(model, (example,)), \"net.pt2\"), in PyTorch "
    "2.9 or later";

const Path& checked(const Path& path, const std::string& origin) {
  if (!is_zip(path)) throw bad_input(fmt::format("{} is not a torch.export archive", origin), kExportHint);
  return path;
}

// Returns the end of what it wrote.
std::byte* copy_strided(const std::byte* source, const TensorFacts& facts, size_t axis, std::byte* target) {
  const int64_t bytes = facts.type.bytes;
  if (axis == facts.shape.size()) return std::copy_n(source, bytes, target);
  if (axis + 1 == facts.shape.size() && facts.strides[axis] == 1) {
    return std::copy_n(source, facts.shape[axis] * bytes, target);
  }
  for (int64_t index = 0; index < facts.shape[axis]; ++index) {
    target = copy_strided(source + index * facts.strides[axis] * bytes, facts, axis + 1, target);
  }
  return target;
}

}  // namespace

Archive::Archive(const Path& path, std::string origin)
    : origin_(std::move(origin)), zip_(checked(path, origin_), "use a model with fewer tensors") {
  constexpr std::string_view kGraph = "models/model.json";
  for (const std::string& name : zip_.names()) {
    if (name.ends_with(kGraph)) folder_ = name.substr(0, name.size() - kGraph.size());
  }
  if (!has("data/weights/model_weights_config.json") || !has(std::string(kGraph))) {
    const bool exported = has(std::string(kGraph)) || zip_.has("serialized_exported_program.json");
    const bool pickled =
        std::ranges::any_of(zip_.names(), [](const std::string& name) { return name.ends_with(".pkl"); });
    throw bad_input(
        origin_ + (exported
                       ? " is from a PyTorch that pickled its weights, and a pickle can run code when loaded"
                   : pickled ? " is a pickle from torch.save or torch.jit.save, not a torch.export archive"
                             : " is not a torch.export archive: it has no models/model.json"),
        kExportHint);
  }
  if (has("byteorder") && zip_.size(folder_ + "byteorder") != std::ssize(std::string_view("little"))) {
    throw bad_input(origin_ + " was saved on a big-endian machine", "export it again on x86-64 or Arm");
  }
}

Error Archive::damaged(const std::string& detail) const {
  return bad_input(fmt::format("{} is damaged: {}", origin_, detail), "export and save the model again");
}

LargeBytes Archive::read(const std::string& member) {
  if (!has(member)) throw damaged("it lacks " + in_quotes(member));
  const std::string name = folder_ + member;
  return zip_.open(name, fmt::format("{} ({})", origin_, in_quotes(member)))
      ->read_array(kUint8, {zip_.size(name)})
      .bytes;
}

std::string Archive::read_json_text(const std::string& member) {
  if (has(member) && zip_.size(folder_ + member) > kLargestJson) {
    throw bad_input(
        fmt::format("{}: {} is larger than the limit of {}", origin_, member, format_bytes(kLargestJson)),
        "use a model with fewer ops");
  }
  const LargeBytes bytes = read(member);
  std::string text(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  if (nests_deeper(text, kDeepestJson)) {
    throw damaged(fmt::format("{} is more than {} levels deep", member, kDeepestJson));
  }
  return text;
}

std::string Archive::take_tensor(const std::string& name, const std::string& member, const TensorFacts& facts,
                                 int64_t offset, Tensors& tensors) {
  const int64_t bytes = element_count(facts.shape, facts.type.bytes);
  if (bytes == 0) {
    tensors.add(name, facts.type, facts.shape);
    return "";
  }
  if (!storages_.contains(member)) storages_[member].bytes = read(member);
  Storage& storage = storages_[member];
  // In floating point, so that absurd strides cannot wrap round.
  auto end = static_cast<double>(offset) + 1;
  for (size_t axis = 0; axis < facts.shape.size(); ++axis) {
    end += static_cast<double>(facts.shape[axis] - 1) * static_cast<double>(facts.strides[axis]);
  }
  end *= static_cast<double>(facts.type.bytes);
  if (offset < 0 || end > static_cast<double>(storage.bytes.size()) || bytes > std::ssize(storage.bytes)) {
    throw damaged(
        fmt::format("the tensor {} reaches beyond its data in {}", in_quotes(name), in_quotes(member)));
  }

  const int64_t first_byte = offset * facts.type.bytes;
  const auto after = storage.taken.lower_bound(static_cast<int64_t>(end));
  if (after != storage.taken.begin() && std::prev(after)->second.end_byte > first_byte) {
    const auto& [start, other] = *std::prev(after);
    if (start == first_byte && other.facts.type == facts.type && other.facts.shape == facts.shape &&
        other.facts.strides == facts.strides) {
      return other.name;
    }
    throw bad_input(fmt::format("{}: {} and {} overlap in memory, but are not one tensor", origin_,
                                in_quotes(other.name), in_quotes(name)),
                    "share a parameter whole (a.weight = b.weight), or give each a clone()");
  }
  storage.taken[first_byte] = {name, facts, static_cast<int64_t>(end)};
  copy_strided(storage.bytes.data() + first_byte, facts, 0,
               tensors.add(name, facts.type, facts.shape).data());
  return "";
}

}  // namespace covey::torch
