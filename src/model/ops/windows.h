// What convolutions and pools share.
#pragma once

#include "model/ops.h"

namespace covey {

// Checks that the windows fit images of this shape, and counts them.
Windows windows_over(const Shape& images, const Sliding& down, const Sliding& across);

Shape output_shape(Shape images, const Windows& windows, int64_t channels);

// The input as the window kernels read it.
ValueId as_images(Graph& graph, ValueId input);

}  // namespace covey
