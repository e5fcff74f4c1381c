// Decodes PNG and JPEG files, and fits them to one size.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "base/files.h"

namespace covey {

// Eight bits a value, channels last: grey, or red, green and blue. Transparency is dropped.
struct Picture {
  int channels = 0;
  int height = 0;
  int width = 0;
  std::vector<uint8_t> pixels = {};
};

enum class Decode { SizeOnly, Pixels };

// The content decides the format, not the name.
Picture read_picture(const Path& path, Decode decode);

// Converts the channels. For another size, takes the largest central part of the right proportions, and
// scales it.
Picture fitted(Picture picture, int channels, int height, int width);

// For the decoders.
struct PictureFile {
  std::string name;
  std::string bytes;

  Error damaged(std::string_view detail) const;

  // Throws bad input if the size is absurd, or more than the file could hold.
  void check_size(const Picture& picture) const;
};

// Errors leave the libraries as exceptions, thrown by their handlers. That needs only the unwind tables
// that all code has on x86_64 and aarch64.
Picture decode_png(const PictureFile& file, Decode decode);
Picture decode_jpeg(const PictureFile& file, Decode decode);

}  // namespace covey
