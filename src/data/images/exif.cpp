// libexif's licence does not suit a static executable, and one tag is all that is needed.
#include "data/images/decoders.h"

namespace covey {

int exif_orientation(std::string_view exif) {
  constexpr uint32_t kOrientationTag = 0x0112;
  constexpr size_t kEntryBytes = 12;
  if (exif.starts_with("Exif") && exif.size() > 6) exif.remove_prefix(6);
  const auto number_at = [&](size_t start, size_t bytes) {
    uint32_t number = 0;
    for (size_t index = 0; index < bytes && start + bytes <= exif.size(); ++index) {
      number = number << 8 | static_cast<uint8_t>(exif[start + (exif[0] == 'M' ? index : bytes - 1 - index)]);
    }
    return number;
  };
  const size_t directory = number_at(4, 4);
  for (size_t entry = 0; entry < number_at(directory, 2); ++entry) {
    const size_t start = directory + 2 + entry * kEntryBytes;
    if (number_at(start, 2) == kOrientationTag) return static_cast<int>(number_at(start + 8, 2));
  }
  return 1;
}

}  // namespace covey
