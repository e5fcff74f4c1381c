#include "data/images/picture.h"

#include <algorithm>

#include "base/machine.h"
#include "base/text.h"
#include "base/units.h"
#include "data/folders.h"
#include "data/images/decoders.h"
#include "tensor/byte_source.h"

namespace covey {
namespace {

using namespace std::string_view_literals;

constexpr int64_t kMostPixels = 128'000'000;
constexpr int64_t kLargestFile = 512 * kMiB;

enum class ImageFormat { Unknown, Png, Jpeg, Tiff, Webp, Bmp };

ImageFormat image_format_of(std::string_view start) {
  if (start.starts_with("\x89PNG")) return ImageFormat::Png;
  if (start.starts_with("\xff\xd8")) return ImageFormat::Jpeg;
  for (const std::string_view magic : {"II*\0"sv, "MM\0*"sv, "II+\0"sv, "MM\0+"sv}) {
    if (start.starts_with(magic)) return ImageFormat::Tiff;
  }
  if (start.size() < 12) return ImageFormat::Unknown;
  if (start.starts_with("RIFF") && start.substr(8, 4) == "WEBP") return ImageFormat::Webp;
  return start.starts_with("BM") && start.substr(6, 4) == "\0\0\0\0"sv ? ImageFormat::Bmp
                                                                       : ImageFormat::Unknown;
}

// On white, as viewers show it; or on black, if all that is visible is white.
void flatten(StoredPicture& picture) {
  std::vector<uint16_t>& pixels = picture.pixels;
  const size_t step = picture.channels + 1;
  const auto white = static_cast<uint64_t>(picture.white());
  bool is_white_ink = true;
  bool shows = false;
  for (size_t at = 0; at < pixels.size() && is_white_ink; at += step) {
    if (pixels[at + step - 1] == 0) continue;
    shows = true;
    is_white_ink = *std::min_element(&pixels[at], &pixels[at + step - 1]) >= white * 9 / 10;
  }
  uint16_t* next = pixels.data();
  for (size_t at = 0; at < pixels.size(); at += step) {
    // Some programs leave the channel at 0 throughout.
    const uint64_t alpha = shows ? pixels[at + step - 1] : white;
    for (int channel = 0; channel < picture.channels; ++channel) {
      *next++ =
          (pixels[at + channel] * alpha + (is_white_ink ? 0 : white) * (white - alpha) + white / 2) / white;
    }
  }
  pixels.resize(next - pixels.data());
}

void drop_alpha(Picture& picture) {
  size_t kept = 0;
  for (size_t at = 0; at < picture.pixels.size(); ++at) {
    if ((at + 1) % (picture.channels + 1) != 0) picture.pixels[kept++] = picture.pixels[at];
  }
  picture.pixels.resize(kept);
}

void reduce_if_grey(Picture& picture) {
  std::vector<uint16_t>& pixels = picture.pixels;
  for (size_t at = 0; at < pixels.size(); at += 3) {
    if (pixels[at] != pixels[at + 1] || pixels[at] != pixels[at + 2]) return;
  }
  for (size_t at = 0; at < pixels.size(); at += 3) pixels[at / 3] = pixels[at];
  pixels.resize(pixels.size() / 3);
  picture.channels = 1;
}

Picture upright(StoredPicture stored) {
  const int orientation = stored.orientation;
  if (orientation < 2 || orientation > 8) return std::move(static_cast<Picture&>(stored));
  const bool is_transposed = orientation >= 5;
  const bool reverses_rows = orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
  const bool reverses_columns = orientation == 2 || orientation == 3 || orientation >= 7;
  Picture result{stored.channels, stored.height, stored.width, stored.is_deep};
  if (is_transposed) std::swap(result.height, result.width);
  result.pixels.reserve(stored.pixels.size());
  for (int64_t y = 0; y < result.height && !stored.pixels.empty(); ++y) {
    for (int64_t x = 0; x < result.width; ++x) {
      int64_t row = is_transposed ? x : y;
      int64_t column = is_transposed ? y : x;
      if (reverses_rows) row = stored.height - 1 - row;
      if (reverses_columns) column = stored.width - 1 - column;
      std::copy_n(&stored.pixels[(row * stored.width + column) * stored.channels], stored.channels,
                  std::back_inserter(result.pixels));
    }
  }
  return result;
}

StoredPicture decode_as(ImageFormat format, const PictureFile& file, Decode decode) {
  switch (format) {
    case ImageFormat::Png:
      return decode_png(file, decode);
    case ImageFormat::Jpeg:
      return decode_jpeg(file, decode);
    case ImageFormat::Tiff:
      return decode_tiff(file, decode);
    case ImageFormat::Webp:
      return decode_webp(file);
    case ImageFormat::Bmp:
      return decode_bmp(file);
    case ImageFormat::Unknown:
      break;
  }
  throw bad_input(fmt::format("{} is {}", file.name,
                              file.bytes.empty() ? "empty" : "not a PNG, JPEG, TIFF, WebP or BMP image"),
                  "convert it to one of those, or remove it");
}

}  // namespace

Error PictureFile::damaged(std::string_view detail) const {
  return bad_input(fmt::format("{} is damaged: {}", name, printable(detail)),
                   "replace the image, or remove it");
}

void PictureFile::check_size(const Picture& picture, bool is_bounded_by_deflate) const {
  const int64_t pixels = int64_t{picture.height} * picture.width;
  if (picture.height <= 0 || picture.width <= 0 ||
      (is_bounded_by_deflate && pixels > std::ssize(bytes) * 8 * kBestDeflateRatio)) {
    throw damaged(fmt::format("its header claims {} x {} pixels, which {} cannot hold", picture.width,
                              picture.height, format_count(std::ssize(bytes), "byte")));
  }
  if (pixels > kMostPixels) {
    throw bad_input(fmt::format("{} is too large: {} x {}, and the limit is {}", name, picture.width,
                                picture.height, format_count(kMostPixels, "pixel")),
                    "scale the image down, or remove it");
  }
  // Room for the decoder's own buffers, and for a converted copy.
  require_memory(24.0 * static_cast<double>(pixels), name, "scale the image down");
}

bool starts_as_picture(const Path& path) {
  return image_format_of(start_of_file(path, 12)) != ImageFormat::Unknown;
}

Picture read_picture(const Path& path, Decode decode) {
  const PictureFile file{path, printable(path.string()), read_file(path, kLargestFile)};
  const ImageFormat format = image_format_of(file.bytes);
  const bool is_mask = decode == Decode::Classes;
  if (is_mask && format == ImageFormat::Jpeg)
    throw bad_input(file.name + " is a mask in JPEG, which blurs one class into another",
                    "save masks as PNG");
  StoredPicture picture = decode_as(format, file, decode);
  if (picture.has_alpha) is_mask ? drop_alpha(picture) : flatten(picture);
  if ((is_mask && picture.channels == 3) || format == ImageFormat::Webp || format == ImageFormat::Bmp)
    reduce_if_grey(picture);
  if (decode == Decode::SizeOnly) picture.pixels = std::vector<uint16_t>();
  return upright(std::move(picture));
}

}  // namespace covey
