#include <stb/stb_image.h>

#include <cstring>
#include <memory>

#include "data/images/decoders.h"

namespace covey {

StoredPicture decode_bmp(const PictureFile& file) {
  const auto unread = [&] {
    return bad_input(
        fmt::format("{} is a kind of BMP that Covey does not read ({})", file.name, stbi_failure_reason()),
        "save it as PNG");
  };
  // The decoder would make up the pixels that are missing.
  uint32_t stated_bytes = 0;
  std::memcpy(&stated_bytes, file.data() + 2, sizeof stated_bytes);
  if (stated_bytes > file.bytes.size()) throw file.damaged("it is truncated");
  const int size = static_cast<int>(file.bytes.size());
  StoredPicture picture{{3}, true};
  if (stbi_info_from_memory(file.data(), size, &picture.width, &picture.height, nullptr) == 0) throw unread();
  // It is negative where the top row comes first.
  picture.height = static_cast<int>(std::abs(int64_t{picture.height}));
  file.check_size(picture);
  const std::unique_ptr<uint8_t, void (*)(void*)> values(
      stbi_load_from_memory(file.data(), size, &picture.width, &picture.height, nullptr, 4), stbi_image_free);
  if (!values) throw unread();
  picture.pixels.assign(values.get(), values.get() + size_t{4} * picture.height * picture.width);
  return picture;
}

}  // namespace covey
