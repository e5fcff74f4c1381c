#include <stb/stb_image_resize.h>

#include <algorithm>
#include <array>
#include <new>

#include "data/images/picture.h"

namespace covey {
namespace {

Picture with_channels(Picture picture, int channels) {
  if (picture.channels == channels) return picture;
  const size_t count = picture.pixels.size() / picture.channels;
  Picture result{channels, picture.height, picture.width, picture.is_deep,
                 std::vector<uint16_t>(count * channels)};
  for (size_t pixel = 0; pixel < count; ++pixel) {
    const uint16_t* from = &picture.pixels[pixel * picture.channels];
    // The weights of ITU-R 601, rounded as Pillow does.
    const uint32_t grey =
        channels == 1 ? (from[0] * 19595U + from[1] * 38470U + from[2] * 7471U + 0x8000) >> 16 : from[0];
    std::fill_n(&result.pixels[pixel * channels], channels, grey);
  }
  return result;
}

// Its width, its height, and the place of its first pixel.
std::array<int64_t, 3> central_part(const Picture& picture, const Picture& form) {
  const int64_t width =
      std::clamp<int64_t>(int64_t{picture.height} * form.width / form.height, 1, picture.width);
  const int64_t height =
      std::clamp<int64_t>(int64_t{picture.width} * form.height / form.width, 1, picture.height);
  return {width, height, (picture.height - height) / 2 * picture.width + (picture.width - width) / 2};
}

template <class T, class Convert, class Resize>
void fit_as(const Picture& picture, const Picture& form, T* target, Convert convert, Resize resize) {
  if (picture.height == form.height && picture.width == form.width) {
    std::ranges::transform(picture.pixels, target, convert);
    return;
  }
  std::vector<T> values(picture.pixels.size());
  std::ranges::transform(picture.pixels, values.begin(), convert);
  const auto [width, height, corner] = central_part(picture, form);
  if (resize(&values[corner * form.channels], width, height, picture.width * form.channels * sizeof(T),
             target, form.width, form.height, 0, form.channels) == 0) {
    throw std::bad_alloc();
  }
}

}  // namespace

void fit(Picture picture, const Picture& form, uint8_t* target) {
  // Before any mixing of channels, so that full-range 16 bits give what their 8-bit copy does.
  if (picture.is_deep) {
    for (uint16_t& value : picture.pixels) value = (value + 128) / 257;
  }
  fit_as(
      with_channels(std::move(picture), form.channels), form, target,
      [](uint16_t value) { return static_cast<uint8_t>(value); }, stbir_resize_uint8);
}

void fit(Picture picture, const Picture& form, float divisor, float* target) {
  const float own = picture.is_deep ? divisor : UINT8_MAX;
  fit_as(
      with_channels(std::move(picture), form.channels), form, target,
      [own](uint16_t value) { return static_cast<float>(value) / own; }, stbir_resize_float);
}

std::vector<int16_t> fit_classes(const Picture& mask, const Picture& form) {
  const auto [width, height, corner] = central_part(mask, form);
  std::vector<int16_t> classes(int64_t{form.height} * form.width);
  for (int64_t place = 0; place < std::ssize(classes); ++place) {
    const int64_t y = (2 * (place / form.width) + 1) * height / (int64_t{2} * form.height);
    const int64_t x = (2 * (place % form.width) + 1) * width / (int64_t{2} * form.width);
    const int value = mask.pixels[corner + y * mask.width + x];
    classes[place] = static_cast<int16_t>(value == UINT16_MAX ? UINT8_MAX : std::min<int>(value, INT16_MAX));
  }
  return classes;
}

}  // namespace covey
