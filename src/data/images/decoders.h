// One decoder for each format of image.
#pragma once

#include <string>
#include <string_view>

#include "base/error.h"
#include "data/images/picture.h"

namespace covey {

struct PictureFile {
  Path path;
  std::string name;
  std::string bytes;

  const uint8_t* data() const { return reinterpret_cast<const uint8_t*>(bytes.data()); }

  Error damaged(std::string_view detail) const;

  // Throws bad input if the size is absurd, or more than the file could hold.
  void check_size(const Picture& picture, bool is_bounded_by_deflate = true) const;
};

// As the file holds it.
struct StoredPicture : Picture {
  bool has_alpha = false;  // after each pixel's channels
  int orientation = 1;     // EXIF's
};

// From a block of EXIF, with or without its prefix. 1 if it has none.
int exif_orientation(std::string_view exif);

// Errors leave libpng and libjpeg as exceptions, thrown by their handlers. That needs only the unwind tables
// that all code has on x86_64 and aarch64.
StoredPicture decode_png(const PictureFile& file, Decode decode);
StoredPicture decode_jpeg(const PictureFile& file, Decode decode);
StoredPicture decode_tiff(const PictureFile& file, Decode decode);

// These two store grey as colour, so only the pixels can tell.
StoredPicture decode_webp(const PictureFile& file);
StoredPicture decode_bmp(const PictureFile& file);

}  // namespace covey
