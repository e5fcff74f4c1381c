#include <tiffio.h>

#include <array>
#include <cstdio>
#include <memory>

#include "data/images/decoders.h"

// These take the place of libtiff's own, so that two rare codecs are not linked. JBIG's is under the GPL.
// NOLINTBEGIN(readability-identifier-naming): libtiff's names
extern "C" int TIFFInitJBIG(TIFF* /*tiff*/, int /*scheme*/) {
  return 0;
}
extern "C" int TIFFInitLERC(TIFF* /*tiff*/, int /*scheme*/) {
  return 0;
}
// NOLINTEND(readability-identifier-naming)

namespace covey {
namespace {

thread_local std::array<char, 1024> tiff_message;

void keep_message(const char* /*module*/, const char* format, va_list arguments) {
  (void)std::vsnprintf(tiff_message.data(), tiff_message.size(), format, arguments);
}

template <class T>
T tag_of(TIFF* tiff, uint32_t tag, T fallback) {
  TIFFGetField(tiff, tag, &fallback);
  return fallback;
}

Error unread_tiff(const PictureFile& file, std::string_view kind) {
  return bad_input(fmt::format("{} is a TIFF that Covey does not read: {}", file.name, kind),
                   "save each image as an 8-bit or 16-bit PNG, or all of them in an .npz");
}

// libtiff's own conversion would keep only the high byte.
void read_deep(const PictureFile& file, TIFF* tiff, StoredPicture& picture) {
  const int samples = tag_of<uint16_t>(tiff, TIFFTAG_SAMPLESPERPIXEL, 1);
  const int colours = tag_of<uint16_t>(tiff, TIFFTAG_PHOTOMETRIC, PHOTOMETRIC_MINISBLACK);
  const size_t row_values = size_t{1} * picture.width * samples;
  if (TIFFIsTiled(tiff) != 0 || colours > PHOTOMETRIC_RGB || samples < picture.channels ||
      samples > picture.channels + 1 || TIFFScanlineSize64(tiff) != 2 * row_values) {
    throw unread_tiff(file, "its 16-bit values are not plain lines of grey or RGB");
  }
  picture.has_alpha = samples > picture.channels;
  picture.pixels.resize(row_values * picture.height);
  for (int row = 0; row < picture.height; ++row) {
    if (TIFFReadScanline(tiff, &picture.pixels[row * row_values], row) < 0)
      throw file.damaged(tiff_message.data());
  }
  for (size_t at = 0; colours == PHOTOMETRIC_MINISWHITE && at < picture.pixels.size(); at += samples) {
    picture.pixels[at] = UINT16_MAX - picture.pixels[at];
  }
}

void read_shallow(const PictureFile& file, TIFF* tiff, StoredPicture& picture) {
  if (TIFFRGBAImageOK(tiff, tiff_message.data()) == 0) throw unread_tiff(file, tiff_message.data());
  std::vector<uint32_t> raster(size_t{1} * picture.height * picture.width);
  // In the file's own orientation, so that nothing is flipped yet.
  if (TIFFReadRGBAImageOriented(tiff, picture.width, picture.height, raster.data(), picture.orientation, 1) ==
      0) {
    throw file.damaged(tiff_message.data());
  }
  picture.has_alpha = true;
  picture.pixels.reserve(raster.size() * (picture.channels + 1));
  for (const uint32_t pixel : raster) {
    // The colours come multiplied by alpha.
    const uint32_t alpha = TIFFGetA(pixel);
    for (int channel = 0; channel < picture.channels; ++channel) {
      picture.pixels.push_back(
          std::min((pixel >> 8 * channel & 0xff) * UINT8_MAX / std::max(alpha, 1U), 255U));
    }
    picture.pixels.push_back(alpha);
  }
}

}  // namespace

StoredPicture decode_tiff(const PictureFile& file, Decode decode) {
  [[maybe_unused]] static const auto earlier_handlers =
      std::pair(TIFFSetErrorHandler(keep_message), TIFFSetWarningHandler(nullptr));
  const std::unique_ptr<TIFF, void (*)(TIFF*)> owner(TIFFOpen(file.path.c_str(), "rm"), TIFFClose);
  TIFF* tiff = owner.get();
  if (tiff == nullptr) throw file.damaged(tiff_message.data());
  const int bits = tag_of<uint16_t>(tiff, TIFFTAG_BITSPERSAMPLE, 1);
  if (bits > 16 || tag_of<uint16_t>(tiff, TIFFTAG_SAMPLEFORMAT, SAMPLEFORMAT_UINT) != SAMPLEFORMAT_UINT) {
    throw unread_tiff(file, "its values are signed, fractional or of more than 16 bits");
  }
  const bool is_grey =
      tag_of<uint16_t>(tiff, TIFFTAG_PHOTOMETRIC, PHOTOMETRIC_MINISBLACK) <= PHOTOMETRIC_MINISBLACK;
  if (tag_of<uint16_t>(tiff, TIFFTAG_SAMPLESPERPIXEL, 1) > (is_grey ? 2 : 4)) {
    throw unread_tiff(file, "it has more bands than grey or colour");
  }
  StoredPicture picture{{is_grey ? 1 : 3, static_cast<int>(tag_of<uint32_t>(tiff, TIFFTAG_IMAGELENGTH, 0)),
                         static_cast<int>(tag_of<uint32_t>(tiff, TIFFTAG_IMAGEWIDTH, 0)), bits == 16},
                        false,
                        tag_of<uint16_t>(tiff, TIFFTAG_ORIENTATION, ORIENTATION_TOPLEFT)};
  file.check_size(picture, false);
  if (decode != Decode::SizeOnly) (picture.is_deep ? read_deep : read_shallow)(file, tiff, picture);
  if (TIFFReadDirectory(tiff) != 0 &&
      (tag_of<uint32_t>(tiff, TIFFTAG_SUBFILETYPE, 0) & FILETYPE_REDUCEDIMAGE) == 0) {
    throw unread_tiff(file, "it has several pages");
  }
  return picture;
}

}  // namespace covey
