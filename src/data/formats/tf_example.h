// TensorFlow's tf.Example: named lists of numbers or of byte strings, in protobuf's encoding.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string_view>
#include <vector>

namespace covey {

// One of the lists is in use.
struct ExampleFeature {
  std::vector<float> floats;
  std::vector<int64_t> integers;
  std::vector<std::string_view> texts;

  int64_t number_count() const { return std::ssize(floats) + std::ssize(integers); }
};

using TfExample = std::map<std::string_view, ExampleFeature>;

// Nothing, if the bytes are not such a message. The result points into them.
std::optional<TfExample> parse_tf_example(std::string_view bytes);

}  // namespace covey
