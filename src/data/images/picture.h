// Decodes image files, and fits them to one size.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "base/files.h"

namespace covey {

// As a viewer shows it: upright and opaque. Channels come last: grey, or red, green and blue.
struct Picture {
  int channels = 0;
  int height = 0;
  int width = 0;
  bool is_deep = false;  // 16 bits a value, and not 8
  std::vector<uint16_t> pixels = {};

  int white() const { return is_deep ? UINT16_MAX : UINT8_MAX; }
};

// `Classes` is for a mask: a palette of colours gives its indices, and a lossy format is refused.
enum class Decode { SizeOnly, Pixels, Classes };

// The content decides the format, not the name.
Picture read_picture(const Path& path, Decode decode);
bool starts_as_picture(const Path& path);

// Fills `target` with the picture in the channels and size of `form`. For another size, it takes the largest
// central part of the right proportions, and scales it.
void fit(Picture picture, const Picture& form, uint8_t* target);

// The same as floats: 8 bits over 255, and 16 over `divisor`.
void fit(Picture picture, const Picture& form, float divisor, float* target);

// The same for a mask of one channel, from the nearest pixel. White of 16 bits is 255.
std::vector<int16_t> fit_classes(const Picture& mask, const Picture& form);

}  // namespace covey
