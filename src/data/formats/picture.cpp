#include "data/formats/picture.h"

#include <stb/stb_image_resize.h>

#include <algorithm>

#include "base/machine.h"
#include "base/text.h"
#include "base/units.h"
#include "tensor/byte_source.h"

namespace covey {
namespace {

constexpr int64_t kMostPixels = 128'000'000;
constexpr int64_t kLargestFile = 512 * kMiB;

Picture with_channels(Picture picture, int channels) {
  if (picture.channels == channels) return picture;
  const size_t count = picture.pixels.size() / picture.channels;
  Picture result{channels, picture.height, picture.width, std::vector<uint8_t>(count * channels)};
  for (size_t pixel = 0; pixel < count; ++pixel) {
    const uint8_t* from = &picture.pixels[pixel * picture.channels];
    // The weights of ITU-R 601, rounded as Pillow does.
    const int grey =
        channels == 1 ? (from[0] * 19595 + from[1] * 38470 + from[2] * 7471 + 0x8000) >> 16 : from[0];
    std::fill_n(&result.pixels[pixel * channels], channels, grey);
  }
  return result;
}

}  // namespace

Error PictureFile::damaged(std::string_view detail) const {
  return bad_input(fmt::format("{} is damaged: {}", name, printable(detail)),
                   "replace the image, or remove it");
}

void PictureFile::check_size(const Picture& picture) const {
  const int64_t pixels = int64_t{picture.height} * picture.width;
  if (pixels > std::ssize(bytes) * 8 * kBestDeflateRatio) {
    throw damaged(fmt::format("its header claims {} x {} pixels, more than {} can hold", picture.width,
                              picture.height, format_count(std::ssize(bytes), "byte")));
  }
  if (pixels > kMostPixels) {
    throw bad_input(fmt::format("{} is too large: {} x {}, and the limit is {}", name, picture.width,
                                picture.height, format_count(kMostPixels, "pixel")),
                    "scale the image down, or remove it");
  }
  // Room for the decoder's own buffers, and for a converted copy.
  require_memory(12.0 * static_cast<double>(pixels), name, "scale the image down");
}

Picture read_picture(const Path& path, Decode decode) {
  const PictureFile file{printable(path.string()), read_file(path, kLargestFile)};
  if (file.bytes.starts_with("\x89PNG")) return decode_png(file, decode);
  if (file.bytes.starts_with("\xff\xd8")) return decode_jpeg(file, decode);
  throw file.damaged("it does not start as a PNG or a JPEG file does");
}

Picture fitted(Picture picture, int channels, int height, int width) {
  picture = with_channels(std::move(picture), channels);
  if (picture.height == height && picture.width == width) return picture;
  const int64_t kept_width = std::clamp<int64_t>(int64_t{picture.height} * width / height, 1, picture.width);
  const int64_t kept_height = std::clamp<int64_t>(int64_t{picture.width} * height / width, 1, picture.height);
  const int64_t corner =
      (picture.height - kept_height) / 2 * picture.width + (picture.width - kept_width) / 2;
  Picture result{channels, height, width, std::vector<uint8_t>(size_t{1} * channels * height * width)};
  if (stbir_resize_uint8(&picture.pixels[corner * channels], kept_width, kept_height,
                         picture.width * channels, result.pixels.data(), width, height, 0, channels) == 0) {
    throw std::bad_alloc();
  }
  return result;
}

}  // namespace covey
