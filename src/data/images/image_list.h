// Reads a list of image files, or of NIfTI volumes, as a split's inputs.
#pragma once

#include "data/split.h"

namespace covey {

struct ImageList {
  std::string origin;
  std::vector<std::vector<Path>> images;  // for each example, one file, or a volume for each channel
  std::vector<Path> masks = {};           // none, or one for each example
};

// Fills in `x`, and `y` if there are masks. For test data under data.patches, each tile is an example, and
// any `client` of the split is repeated to match.
void read_images(const ImageList& list, const SplitSource& source, Split& split);

}  // namespace covey
