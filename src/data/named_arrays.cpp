#include "data/named_arrays.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/machine.h"
#include "base/text.h"

namespace covey {

void keep_named_arrays(const std::map<std::string, Array>& arrays, bool is_first, Dataset& dataset,
                       Examples& examples) {
  for (const auto& [key, array] : arrays) {
    const Shape shape(array.shape.begin() + 1, array.shape.end());
    const auto known = std::ranges::find(dataset.arrays, key, &NamedArray::key);
    if (!is_first && (known == dataset.arrays.end() || known->shape != shape)) continue;
    require_room(static_cast<double>(element_count(array.shape)) * sizeof(float), array.origin,
                 "use fewer examples, or leave this array out");
    const LargeArray<float>& values = examples.named[key] = array.as<float, LargeArray<float>>();
    if (!is_first) continue;
    NamedArray& added = dataset.arrays.emplace_back(
        NamedArray{key, shape, !array.type.is_real(), array.type == kUint8, HUGE_VALF, -HUGE_VALF});
    for (const float value : values) {
      if (!std::isfinite(value)) continue;
      added.low = std::min(added.low, value);
      added.high = std::max(added.high, value);
    }
    if (added.low > added.high) added.low = added.high = 0;
  }
}

const NamedArray* ask_for_array(Dataset& dataset, const std::string& name, bool as_integers) {
  const auto array = std::ranges::find(dataset.arrays, array_key(name), &NamedArray::key);
  if (array == dataset.arrays.end()) return nullptr;
  if (array->is_uint8 && !as_integers && array->high > 1) {
    throw bad_input(fmt::format("the array {} is uint8 and is taken as floats, and only x is divided by 255",
                                in_quotes(name)),
                    "save it as float32, on the scale that the model needs");
  }
  for (const auto& [role, examples] : {std::pair("train", &dataset.train), {"test", &dataset.test}}) {
    if (examples->count() == 0) continue;
    if (!examples->named.contains(array->key)) {
      throw bad_input(fmt::format("data.{} has no array {} with shape {} for each example", role,
                                  in_quotes(name), to_string(array->shape)),
                      "give the training and test data the same arrays");
    }
    const LargeArray<float>& values = examples->named.at(array->key);
    const float limit = array->is_integer ? 0x1p24F : HUGE_VALF;
    const float* bad = std::ranges::find_if_not(values, [&](float value) { return std::abs(value) < limit; });
    if (bad == values.end()) continue;
    throw bad_input(fmt::format("data.{}: the array {} has {} in example {} (counted from 0)", role,
                                in_quotes(name), *bad, (bad - values.begin()) / element_count(array->shape)),
                    "use finite numbers, and whole ones below 2^24");
  }
  if (array->first < 0) array->first = dataset.target_row_width();
  return &*array;
}

}  // namespace covey
