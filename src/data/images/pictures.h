// Lists of picture files, given one form.
#pragma once

#include "data/images/picture.h"
#include "data/split.h"

namespace covey {

struct PictureForm {
  Picture picture;
  float divisor = 0;  // if they are kept as floats

  ElementType type() const { return divisor != 0 ? kFloat32 : kUint8; }

  // In this form's channels, and the size of `size`.
  void read(const Path& path, const Picture& size, std::byte* target) const;
};

// Throws bad input if their sizes differ, unless the job says what to do about that.
PictureForm common_form(const std::vector<Path>& paths, const SplitSource& source, Reading& reading);

Array read_pictures(const std::vector<Path>& paths, const PictureForm& form, const std::string& origin);

// Each pixel's class: its grey, or its place in a palette of colours. It must be as large as its image, and
// is then scaled like that to `size`.
std::vector<int16_t> read_mask(const Path& path, const Path& image, const Picture& size);

}  // namespace covey
