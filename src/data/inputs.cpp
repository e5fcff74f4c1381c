#include "data/inputs.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/log.h"
#include "base/machine.h"

namespace covey {
namespace {

constexpr int64_t kMostChannelsGuessed = 4;
constexpr size_t kMostAxes = 6;

Shape channels_first(const Shape& image) {
  return {image[2], image[0], image[1]};
}

ChannelOrder guess_layout(const Array& x, const Shape& image, const Shape& known) {
  const bool first_fits = known.empty() ? image[0] <= kMostChannelsGuessed : image == known;
  const bool last_fits = known.empty() ? image[2] <= kMostChannelsGuessed : channels_first(image) == known;
  if (first_fits != last_fits) return first_fits ? ChannelOrder::ChannelsFirst : ChannelOrder::ChannelsLast;
  // Neither fits the known shape: the caller reports that.
  if ((!known.empty() && !first_fits) || element_count(image) == 1) return ChannelOrder::ChannelsFirst;
  throw bad_input(fmt::format("{} has examples of shape {}, and the channel axis could be first or last",
                              x.origin, to_string(image)),
                  "set data.layout to nchw or nhwc");
}

void to_float32(Array& x) {
  const bool holds_integers = !x.type.is_real();
  if (x.type != kFloat32) {
    const int64_t count = element_count(x.shape);
    require_room(static_cast<double>(count) * sizeof(float), x.origin + " as float32", "use fewer examples");
    LargeBytes converted(count * sizeof(float));
    convert(x.type, x.bytes.data(), std::span(reinterpret_cast<float*>(converted.data()), count));
    x.bytes = std::move(converted);
    x.type = kFloat32;
  }
  const std::span values(reinterpret_cast<const float*>(x.bytes.data()), x.bytes.size() / sizeof(float));
  if (holds_integers && std::ranges::any_of(values, [](float value) { return std::abs(value) > 0x1p24F; })) {
    log::warning(fmt::format(
        "{} has whole numbers beyond 2^24, which float32 rounds; if they are ids, number them from 0",
        x.origin));
  }
  const auto bad = std::ranges::find_if(values, [](float value) { return !std::isfinite(value); });
  if (bad != values.end()) {
    const int64_t width = std::ssize(values) / x.shape[0];
    const int64_t place = bad - values.begin();
    throw bad_input(
        fmt::format("{} has {} in example {}, at value {} (both counted from 0)", x.origin,
                    std::isnan(*bad) ? "a NaN" : "an infinity, or a number too large for float32,",
                    place / width, place % width),
        "remove such examples, or fill in their missing values");
  }
}

}  // namespace

InputForm resolve_form(const Array& x, const InputForm& known, const std::string& known_from) {
  const Shape stored(x.shape.begin() + 1, x.shape.end());
  if (stored.size() > kMostAxes || x.type.is_text()) {
    throw bad_input(
        fmt::format("{} holds {} of shape {}, expected numbers with 1 to {} axes for each example", x.origin,
                    to_string(x.type), to_string(x.shape), kMostAxes),
        "save x as [examples, features] or [examples, channels, height, width]");
  }
  InputForm form{stored, known.layout};
  if (stored.size() > 3) {
    if (form.layout == ChannelOrder::ChannelsLast)
      std::rotate(form.shape.begin(), form.shape.end() - 1, form.shape.end());
  } else if (stored.size() == 3) {
    if (form.layout == ChannelOrder::Auto) form.layout = guess_layout(x, stored, known.shape);
    if (form.layout == ChannelOrder::ChannelsLast) form.shape = channels_first(stored);
  } else if (stored.size() == 2) {
    // A grey image, unless the shape says that it is a signal: an image of one row.
    const Shape signal = form.layout == ChannelOrder::ChannelsLast ? Shape{stored[1], 1, stored[0]}
                                                                   : Shape{stored[0], 1, stored[1]};
    form.shape = known.shape == signal ? signal : Shape{1, stored[0], stored[1]};
  } else {
    // Flat rows take any shape of their size.
    form.shape = element_count(stored) == element_count(known.shape) && !known.shape.empty()
                     ? known.shape
                     : Shape{element_count(stored)};
  }
  if (!known.shape.empty() && form.shape != known.shape) {
    throw bad_input(
        fmt::format("{} has examples of shape {}{}, but {} is {}", x.origin, to_string(stored),
                    form.layout == ChannelOrder::ChannelsLast ? " (read as nhwc)" : "", known_from,
                    to_string(known.shape)),
        "make them agree, in one layout; shapes are [channels, height, width], whatever the file's layout");
  }
  return form;
}

Examples to_examples(Array x, const InputForm& form) {
  if (x.type != kUint8) to_float32(x);
  Examples examples{x.type == kUint8, element_count(form.shape, x.type.bytes), std::move(x.bytes), {}};
  if (form.shape.size() >= 3 && form.shape[0] > 1 && form.layout != ChannelOrder::ChannelsLast) {
    const Shape planes{form.shape[0], element_count(form.shape) / form.shape[0]};
    std::vector<std::byte> original(examples.example_bytes);
    for (std::byte* at = examples.values.begin(); at != examples.values.end(); at += examples.example_bytes) {
      std::copy_n(at, original.size(), original.begin());
      permute(original.data(), at, planes, {1, 0}, x.type.bytes);
    }
  }
  return examples;
}

}  // namespace covey
