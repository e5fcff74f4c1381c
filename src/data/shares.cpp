#include "data/shares.h"

#include <algorithm>

#include "tensor/npy.h"
#include "tensor/zip.h"

namespace covey {
namespace {

enum class ShareType { Float, Integer, Byte };

std::string npy_of(const std::vector<float>& values, Shape shape, int64_t rows, ShareType type) {
  shape.insert(shape.begin(), rows);
  if (type == ShareType::Float) return encode_npy("<f4", shape, std::as_bytes(std::span(values)));
  if (type == ShareType::Byte) {
    const std::vector<uint8_t> bytes(values.begin(), values.end());
    return encode_npy("|u1", shape, std::as_bytes(std::span(bytes)));
  }
  const std::vector<int64_t> whole(values.begin(), values.end());
  return encode_npy("<i8", shape, std::as_bytes(std::span(whole)));
}

template <class T>
std::vector<float> rows_of(const T* values, int64_t width, std::span<const int32_t> rows) {
  std::vector<float> chosen;
  chosen.reserve(rows.size() * width);
  for (const int32_t row : rows)
    chosen.insert(chosen.end(), values + row * width, values + (row + 1) * width);
  return chosen;
}

std::string inputs_npy(const Dataset& dataset, const Examples& examples, std::span<const int32_t> rows,
                       bool is_scaled) {
  const int64_t width = element_count(dataset.shape);
  const int64_t channels = dataset.shape[0];
  const std::vector<float> stored =
      examples.is_uint8 ? rows_of(reinterpret_cast<const uint8_t*>(examples.values.data()), width, rows)
                        : rows_of(reinterpret_cast<const float*>(examples.values.data()), width, rows);
  const bool is_changed = is_scaled && (examples.is_uint8 || std::ranges::count(dataset.mean, 0) < channels ||
                                        std::ranges::count(dataset.deviation, 1) < channels);
  std::vector<float> values(stored.size());
  for (int64_t at = 0; at < std::ssize(stored); ++at) {
    const int64_t channel = at % channels;
    values[at / width * width + channel * (width / channels) + at % width / channels] =
        is_changed ? (stored[at] / (examples.is_uint8 ? 255.0F : 1) - dataset.mean[channel]) /
                         dataset.deviation[channel]
                   : stored[at];
  }
  const ShareType type = is_changed                    ? ShareType::Float
                         : examples.is_uint8           ? ShareType::Byte
                         : dataset.inputs_are_integers ? ShareType::Integer
                                                       : ShareType::Float;
  return npy_of(values, dataset.shape, std::ssize(rows), type);
}

}  // namespace

std::map<std::string, std::string> share_as_npy(const Dataset& dataset, const Examples& examples,
                                                std::span<const int32_t> rows, bool is_scaled) {
  const auto spelt = [&](const std::string& key) {
    return dataset.spellings.contains(key) ? dataset.spellings.at(key) : key;
  };
  std::map<std::string, std::string> arrays;
  // A model's own name for its input is kept, and every other becomes x.
  const bool has_own_name = dataset.input_key == "inputids" || dataset.input_key == "pixelvalues";
  arrays[has_own_name ? spelt(dataset.input_key) : "x"] = inputs_npy(dataset, examples, rows, is_scaled);
  if (dataset.has_labels && dataset.target_width == 0) {
    arrays["y"] = npy_of(rows_of(examples.labels.data(), 1, rows), {}, std::ssize(rows), ShareType::Integer);
  } else if (dataset.has_labels) {
    const bool has_shape = element_count(dataset.label_shape) == dataset.target_width;
    arrays["y"] =
        npy_of(rows_of(examples.targets.data(), dataset.target_width, rows),
               has_shape ? dataset.label_shape : Shape{dataset.target_width}, std::ssize(rows),
               dataset.has_class_targets || (dataset.labels_are_integers && has_shape) ? ShareType::Integer
                                                                                       : ShareType::Float);
  }
  for (const NamedArray& array : dataset.arrays) {
    if (!examples.named.contains(array.key)) continue;
    arrays[spelt(array.key)] =
        npy_of(rows_of(examples.named.at(array.key).data(), element_count(array.shape), rows), array.shape,
               std::ssize(rows),
               array.is_uint8     ? ShareType::Byte
               : array.is_integer ? ShareType::Integer
                                  : ShareType::Float);
  }
  return arrays;
}

std::vector<std::vector<int32_t>> test_shares(const Dataset& dataset) {
  std::vector<int> owners(dataset.test.count(), kNoClient);
  for (int tested = 0; const int match : matching_clients(dataset.test_clients, dataset.clients)) {
    for (const int32_t row : dataset.test_clients.examples(tested)) owners[row] = match;
    ++tested;
  }
  std::vector<std::vector<int32_t>> shares(dataset.clients.count());
  for (size_t row = 0, turn = 0; row < owners.size(); ++row)
    shares[owners[row] != kNoClient ? owners[row] : turn++ % shares.size()].push_back(
        static_cast<int32_t>(row));
  return shares;
}

std::string npz_of(const std::map<std::string, std::string>& arrays) {
  std::vector<ZipMember> members;
  members.reserve(arrays.size());
  for (const auto& [name, file] : arrays) members.push_back({name + ".npy", std::as_bytes(std::span(file))});
  return encode_zip(members);
}

}  // namespace covey
