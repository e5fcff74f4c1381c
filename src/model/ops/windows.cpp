#include "model/ops/windows.h"

#include <algorithm>

#include "base/error.h"

namespace covey {
namespace {

constexpr int64_t kLargestSetting = 1 << 24;

Slide slide_along(int64_t inputs, const Sliding& sliding) {
  const auto& [kernel, pad, stride, dilation, extra_pad, rounds_up] = sliding;
  require_fit(std::min({kernel, stride, dilation, pad + 1}) >= 1 &&
                  std::max({kernel, stride, dilation, pad}) <= kLargestSetting,
              "a window's size, stride, dilation or padding is out of range");
  const int64_t room =
      inputs + 2 * pad + extra_pad - (kernel - 1) * dilation - 1 + (rounds_up ? stride - 1 : 0);
  require_fit(room >= 0,
              fmt::format("a window of {} does not fit an axis of {}", (kernel - 1) * dilation + 1, inputs));
  int64_t outputs = room / stride + 1;
  // A last window that would start in the padding is left out.
  if (rounds_up && (outputs - 1) * stride >= inputs + pad) --outputs;
  return {static_cast<int>(inputs), static_cast<int>(outputs),  static_cast<int>(kernel),
          static_cast<int>(pad),    static_cast<int>(dilation), Divisor(static_cast<int>(stride))};
}

}  // namespace

Windows windows_over(const Shape& images, const Sliding& down, const Sliding& across) {
  const int64_t count = images.size() == 4 ? images[0] : 1;
  const int64_t channels = images.end()[-3];
  const Windows windows{per_row(count), static_cast<int>(channels), slide_along(images.end()[-2], down),
                        slide_along(images.back(), across)};
  require_indexable({count, channels, images.end()[-2] + 2 * down.pad + down.extra_pad,
                     images.back() + 2 * across.pad + across.extra_pad},
                    "a padded image");
  require_indexable({down.kernel, across.kernel}, "a window");
  return windows;
}

Shape output_shape(Shape images, const Windows& windows, int64_t channels) {
  images.end()[-3] = channels;
  images.end()[-2] = windows.down.outputs;
  images.back() = windows.across.outputs;
  require_indexable(images, "an activation");
  return images;
}

ValueId as_images(Graph& graph, ValueId input) {
  const Shape shape = graph.value(input).shape;
  require_fit(shape.size() == 3 || shape.size() == 4,
              fmt::format("expected images, found shape {}", to_string(shape)));
  return arrange(graph, input, Layout::channels_last(shape));
}

}  // namespace covey
