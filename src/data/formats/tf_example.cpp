#include "data/formats/tf_example.h"

#include <protozero/pbf_reader.hpp>

namespace covey {
namespace {

using protozero::pbf_reader;
using Wire = protozero::pbf_wire_type;

enum ListField { kTexts = 1, kFloats = 2, kIntegers = 3 };

std::string_view text_of(pbf_reader& message) {
  const protozero::data_view view = message.get_view();
  return {view.data(), view.size()};
}

// Numbers may be packed into one field, or have a field each.
void parse_list(int kind, pbf_reader list, ExampleFeature& feature) {
  while (list.next(1)) {
    const bool packed = list.has_wire_type(Wire::length_delimited);
    if (kind == kTexts && packed) {
      feature.texts.push_back(text_of(list));
    } else if (kind == kFloats && packed) {
      const std::string_view bytes = text_of(list);
      if (bytes.size() % sizeof(float) != 0) throw protozero::end_of_buffer_exception();
      const size_t held = feature.floats.size();
      feature.floats.resize(held + bytes.size() / sizeof(float));
      std::ranges::copy(bytes, reinterpret_cast<char*>(feature.floats.data() + held));
    } else if (kind == kIntegers && packed) {
      for (const int64_t value : list.get_packed_int64()) feature.integers.push_back(value);
    } else if (kind == kFloats && list.has_wire_type(Wire::fixed32)) {
      feature.floats.push_back(list.get_float());
    } else if (kind == kIntegers && list.has_wire_type(Wire::varint)) {
      feature.integers.push_back(list.get_int64());
    } else {
      throw protozero::unknown_pbf_wire_type_exception();
    }
  }
}

ExampleFeature parse_feature(pbf_reader message) {
  ExampleFeature feature;
  while (message.next()) {
    const auto kind = static_cast<int>(message.tag());
    if (kind > kIntegers || !message.has_wire_type(Wire::length_delimited)) {
      message.skip();
      continue;
    }
    feature = {};
    parse_list(kind, message.get_message(), feature);
  }
  return feature;
}

void parse_entry(pbf_reader entry, TfExample& example) {
  std::string_view name;
  ExampleFeature feature;
  while (entry.next()) {
    if (entry.tag_and_type() == protozero::tag_and_type(1, Wire::length_delimited)) {
      name = text_of(entry);
    } else if (entry.tag_and_type() == protozero::tag_and_type(2, Wire::length_delimited)) {
      feature = parse_feature(entry.get_message());
    } else {
      entry.skip();
    }
  }
  example[name] = std::move(feature);
}

}  // namespace

std::optional<TfExample> parse_tf_example(std::string_view bytes) {
  TfExample example;
  try {
    for (pbf_reader message(bytes.data(), bytes.size()); message.next(1, Wire::length_delimited);) {
      for (pbf_reader features = message.get_message(); features.next(1, Wire::length_delimited);) {
        parse_entry(features.get_message(), example);
      }
    }
  } catch (const protozero::exception&) {
    return std::nullopt;
  }
  if (example.empty()) return std::nullopt;
  return example;
}

}  // namespace covey
