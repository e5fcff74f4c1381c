#include "tensor/weights_file.h"

#include <algorithm>

#include "base/error.h"
#include "base/machine.h"
#include "base/text.h"
#include "tensor/npz.h"

namespace covey {

namespace {

std::string first_names(const std::vector<TensorInfo>& tensors) {
  std::vector<std::string> names;
  for (const TensorInfo& tensor : tensors) {
    if (names.size() == 12) return join(names) + ", ...";
    names.push_back(tensor.name);
  }
  return names.empty() ? "nothing" : join(names);
}

}  // namespace

TensorFile read_weights_file(const Path& path) {
  if (!is_zip(path)) {
    return decode_safetensors(read_file(path, available_memory_bytes() / 2), path.string());
  }
  if (path.extension() == ".keras") {
    throw bad_input(path.string() + " is a whole Keras model, and only weights are wanted",
                    "name the model.safetensors beside it, or give it as the job's `model`");
  }
  NpzFile archive(path);
  Tensors tensors;
  for (const std::string& name : archive.names()) {
    if (tensors.find(name) != nullptr) {
      throw bad_input(fmt::format("{} holds two arrays named {}", path.string(), in_quotes(name)),
                      "save the weights again");
    }
    const Array array = archive.read(name);
    std::ranges::copy(array.bytes, tensors.add(name, array.type, array.shape).begin());
  }
  return {std::move(tensors), {}};
}

Tensors read_weights(const Path& path) {
  return read_weights_file(path).tensors;
}

Tensors rearrange(const Tensors& found, const std::vector<TensorInfo>& expected, const std::string& origin) {
  const auto mismatch = [&](const std::string& detail) {
    return bad_input(
        fmt::format("{} does not fit the model: {}", origin, detail),
        fmt::format("use weights saved for this model and data; the model has {}, and the file has {}",
                    first_names(expected), first_names(found.entries())));
  };

  Tensors result;
  result.reserve(expected);
  for (const TensorInfo& wanted : expected) {
    const TensorInfo* tensor = found.find(wanted.name);
    if (tensor == nullptr) throw mismatch(fmt::format("it has no tensor '{}'", wanted.name));
    const bool converts = wanted.type.is_real() && tensor->type.is_real();
    if (tensor->shape != wanted.shape || (!converts && tensor->type != wanted.type)) {
      throw mismatch(fmt::format("expected {} to be {} of shape {}, found {} of shape {}",
                                 in_quotes(wanted.name),
                                 wanted.type.is_real() ? "floats" : to_string(wanted.type),
                                 to_string(wanted.shape), to_string(tensor->type), to_string(tensor->shape)));
    }
    const std::span<std::byte> target = result.add(wanted.name, wanted.type, wanted.shape);
    if (tensor->type == wanted.type) {
      std::ranges::copy(found.bytes(*tensor), target.begin());
    } else {
      std::vector<double> values(element_count(wanted.shape));
      convert(tensor->type, found.bytes(*tensor).data(), std::span(values));
      store_reals<double>(wanted.type, values, target.data());
    }
  }
  for (const TensorInfo& tensor : found.entries()) {
    if (result.find(tensor.name) == nullptr) {
      throw mismatch("it has the extra tensor " + in_quotes(tensor.name));
    }
  }
  return result;
}

}  // namespace covey
