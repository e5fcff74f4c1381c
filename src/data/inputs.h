// Turns an array of inputs into the form that the kernels read.
#pragma once

#include <string>

#include "data/dataset.h"
#include "tensor/array.h"

namespace covey {

enum class ChannelOrder { Auto, ChannelsFirst, ChannelsLast };

struct InputForm {
  Shape shape;  // [features] or [channels, height, width]; empty if not known yet
  ChannelOrder layout = ChannelOrder::Auto;
};

// How to read `x`, given what is known already. `known_from` says where a known shape came from.
// Throws bad input if they disagree, or if the channel axis cannot be told.
InputForm resolve_form(const Array& x, const InputForm& known, const std::string& known_from);

// Examples without their labels. Throws bad input on a NaN or an infinity.
Examples to_examples(Array x, const InputForm& form);

}  // namespace covey
