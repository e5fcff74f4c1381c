#include "data/images/pictures.h"

#include <algorithm>
#include <atomic>
#include <bit>
#include <exception>
#include <numeric>

#include "base/error.h"
#include "base/machine.h"
#include "base/text.h"

namespace covey {
namespace {

constexpr int64_t kLargestSide = 1 << 14;

// Runs `work` for each index on all cores. Of several errors, throws that of the lowest index.
void for_each_in_parallel(int64_t count, const std::function<void(int64_t)>& work) {
  std::atomic<int64_t> first_failed = count;
  std::exception_ptr error;
#pragma omp parallel for num_threads(usable_cores()) schedule(dynamic, 16) if (count > 64)
  for (int64_t index = 0; index < count; ++index) {
    try {
      if (index < first_failed) work(index);
    } catch (...) {
#pragma omp critical
      if (index < first_failed) {
        first_failed = index;
        error = std::current_exception();
      }
    }
  }
  if (error) std::rethrow_exception(error);
}

// The channels and size that every image is given.
Picture common_picture(const std::vector<Path>& paths, const SplitSource& source, Reading& reading) {
  std::vector<Picture> sizes(paths.size());
  for_each_in_parallel(std::ssize(paths),
                       [&](int64_t index) { sizes[index] = read_picture(paths[index], Decode::SizeOnly); });
  Picture form = sizes[0];
  form.channels = std::ranges::max(sizes, {}, &Picture::channels).channels;
  if (const Shape& shape = source.shape; !shape.empty()) {
    if (shape.size() != 3 || (shape[0] != 1 && shape[0] != 3) || std::ranges::max(shape) > kLargestSide) {
      throw bad_input(
          fmt::format("the images in {} cannot take the shape {}", printable(source.paths[0].string()),
                      to_string(shape)),
          fmt::format("set data.shape to [1 or 3, height, width], with sides of at most {}", kLargestSide));
    }
    form = {static_cast<int>(shape[0]), static_cast<int>(shape[1]), static_cast<int>(shape[2])};
  }
  form.is_deep = std::ranges::any_of(sizes, &Picture::is_deep);
  for (size_t index = 0; index < paths.size() && source.patches.size.empty(); ++index) {
    const Picture& size = sizes[index];
    if (size.height == form.height && size.width == form.width) continue;
    ++reading.resized;
    if (source.shape_is_stated) continue;
    throw bad_input(fmt::format("{} is {} wide and {} high, but {} is {} wide and {} high",
                                printable(paths[index].string()), size.width, size.height,
                                source.shape.empty() ? printable(paths[0].string()) : "the training data",
                                form.width, form.height),
                    fmt::format("to scale and crop every image to one size, set data.shape: [{}, {}, {}]",
                                form.channels, form.height, form.width));
  }
  return form;
}

// Scanners keep 10 or 12 bits in 16. A few brighter values, such as a label's, do not count.
float divisor_of_deep(const std::vector<Path>& paths) {
  constexpr int64_t kSampled = 200;
  const int64_t stride = 1 + std::ssize(paths) / kSampled;
  std::array<std::atomic<int64_t>, 17> by_bits{};
  for_each_in_parallel((std::ssize(paths) + stride - 1) / stride, [&](int64_t index) {
    const Picture picture = read_picture(paths[index * stride], Decode::Pixels);
    std::array<int64_t, 17> own{};
    for (const uint16_t value : picture.pixels) ++own[std::bit_width(value)];
    for (size_t bits = 1; picture.is_deep && bits < own.size(); ++bits) by_bits[bits] += own[bits];
  });
  int64_t spare = std::accumulate(by_bits.begin(), by_bits.end(), int64_t{0}) / 200;
  int bits = 16;
  while (bits > 0 && (spare -= by_bits[bits]) >= 0) --bits;
  return static_cast<float>(bits == 0 ? UINT16_MAX : (1 << bits) - 1);
}

}  // namespace

void PictureForm::read(const Path& path, const Picture& size, std::byte* target) const {
  const Picture form{picture.channels, size.height, size.width};
  divisor != 0 ? fit(read_picture(path, Decode::Pixels), form, divisor, reinterpret_cast<float*>(target))
               : fit(read_picture(path, Decode::Pixels), form, reinterpret_cast<uint8_t*>(target));
}

PictureForm common_form(const std::vector<Path>& paths, const SplitSource& source, Reading& reading) {
  const Picture picture = common_picture(paths, source, reading);
  if (picture.is_deep)
    reading.divisor = source.divisor != 0 ? source.divisor
                      : source.is_settled ? UINT16_MAX
                                          : divisor_of_deep(paths);
  // Bytes take a quarter of the memory, and 8 bits of a full range are what any other image has.
  return {picture, picture.is_deep && reading.divisor != UINT16_MAX ? reading.divisor : 0};
}

Array read_pictures(const std::vector<Path>& paths, const PictureForm& form, const std::string& origin) {
  const Picture& size = form.picture;
  Array x{origin, form.type(), {std::ssize(paths), size.height, size.width, size.channels}, {}};
  const int64_t bytes = element_count(x.shape, x.type.bytes);
  require_room(static_cast<double>(bytes), origin, "use fewer images, or scale them down with data.shape");
  x.bytes.resize(bytes);
  for_each_in_parallel(std::ssize(paths), [&](int64_t index) {
    form.read(paths[index], size, &x.bytes[index * (bytes / std::ssize(paths))]);
  });
  return x;
}

std::vector<int16_t> read_mask(const Path& path, const Path& image, const Picture& size) {
  const std::string name = printable(path.string());
  const Picture mask = read_picture(path, Decode::Classes);
  const Picture own = read_picture(image, Decode::SizeOnly);
  if (mask.channels != 1) {
    throw bad_input(name + " is a mask in colours, which do not say what class each is",
                    "save it as a PNG with a palette, or in greys that are the classes' numbers");
  }
  if (mask.height != own.height || mask.width != own.width) {
    throw bad_input(fmt::format("{} is {} wide and {} high, but its image {} is {} wide and {} high", name,
                                mask.width, mask.height, printable(image.string()), own.width, own.height),
                    "save each mask at the size of its image");
  }
  return fit_classes(mask, size);
}

}  // namespace covey
