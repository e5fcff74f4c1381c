// What the values of a data set show about it: whether bytes are pixels, and what lies around a picture.
#pragma once

#include "data/dataset.h"

namespace covey {

// Whether uint8 examples are pixels, which run up to 255, and not flags, counts or measurements.
bool look_like_pixels(const Examples& examples, const Shape& shape);

// Turns uint8 examples into float32.
void divide_bytes(Examples& examples, float divisor);

// The value that nearly all the pixels at the images' edges have, before mean and std. 0 if there is none.
float background_of(const Examples& images, const Shape& shape);

}  // namespace covey
