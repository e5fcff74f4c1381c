#include <algorithm>
#include <atomic>
#include <bit>
#include <exception>
#include <numeric>

#include "base/error.h"
#include "base/log.h"
#include "base/machine.h"
#include "base/text.h"
#include "base/units.h"
#include "data/folders.h"
#include "data/formats/formats.h"
#include "data/gather.h"
#include "data/images/picture.h"

namespace covey {
namespace {

constexpr int kByClient = 2;  // folders between the root and an image
constexpr int64_t kLargestSide = 1 << 14;
constexpr const char* kLayoutHint = "arrange images as FOLDER/CLASS/a.png, or as FOLDER/CLIENT/CLASS/a.png";

struct Found {
  std::array<std::vector<Path>, kByClient + 1> images;  // by depth
  std::vector<Path> others;
};

void search(const Path& folder, int depth, Found& found) {
  Listing listing = list_folder(folder);
  for (Path& file : listing.files) {
    const bool is_image = depth > 0 && (has_image_name(file) || starts_as_picture(file));
    (is_image ? found.images[depth] : found.others).push_back(std::move(file));
  }
  for (const Path& inner : listing.folders) {
    if (depth < kByClient) {
      search(inner, depth + 1, found);
    } else if (holds_images(inner)) {
      throw bad_input(fmt::format("{} holds images, more than two folders deep", printable(inner.string())),
                      kLayoutHint);
    }
  }
}

void account_for_other_files(const std::vector<Path>& others, const Path& top) {
  for (const Path& path : others) {
    if (path.parent_path() == top || !has_extension(path, {".avif", ".dcm", ".gif", ".heic", ".heif", ".jp2",
                                                           ".jxl", ".nii", ".npy", ".pbm", ".pgm", ".ppm"})) {
      continue;
    }
    throw bad_input(fmt::format("{} is a kind of image that Covey does not read", printable(path.string())),
                    "convert it to PNG, JPEG, TIFF, WebP or BMP, or remove it");
  }
  warn_of_skipped(others, "as only the images in a class's folder are read");
}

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
Picture common_form(const std::vector<Path>& paths, const SplitSource& source, Reading& reading) {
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
  for (size_t index = 0; index < paths.size(); ++index) {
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

// By client, and then by file name, so that classes are not sorted unless the names are.
std::vector<Path> in_reading_order(std::vector<Path> paths) {
  std::vector<std::pair<Path, Path>> keyed;
  keyed.reserve(paths.size());
  for (Path& path : paths) {
    Path key = path.parent_path().parent_path() / path.filename();
    keyed.emplace_back(std::move(key), std::move(path));
  }
  std::ranges::stable_sort(keyed, comes_before, &std::pair<Path, Path>::first);
  std::ranges::transform(keyed, paths.begin(), [](auto& entry) { return std::move(entry.second); });
  return paths;
}

void add_labels(const std::vector<Path>& paths, bool by_client, const SplitSource& source, Split& split) {
  Names labels(split.x.origin);
  Names clients(split.x.origin);
  for (const Path& path : paths) {
    const Path folder = path.parent_path();
    labels.add(folder.filename().string());
    if (by_client) clients.add(folder.parent_path().filename().string());
  }
  const bool is_listed =
      std::ranges::count(source.class_names, paths[0].parent_path().filename().string()) > 0;
  split.y = is_listed ? labels.as_text() : labels.as_ids();
  if (!by_client) return;
  split.client = clients.as_ids();
  if (!split.client->type.is_text()) return;
  const std::vector<std::string> names = distinct_texts(*split.client);
  if (std::ranges::count(names, "train", lower_case) + std::ranges::count(names, "training", lower_case) >
      0) {
    throw bad_input(fmt::format("{} holds the folders {}, which look like splits rather than clients",
                                split.x.origin, first_few(names)),
                    "name one of those folders under data.train, and one under data.test");
  }
}

}  // namespace

Split read_image_folder(const FileSet& files, const SplitSource& source) {
  const std::string origin = printable(files.paths[0].string());
  Found found;
  search(files.paths[0], 0, found);
  const bool by_client = !found.images[kByClient].empty();
  if (by_client && !found.images[1].empty()) {
    throw bad_input(fmt::format("images are at two depths: {} and {}", printable(found.images[1][0].string()),
                                printable(found.images[kByClient][0].string())),
                    kLayoutHint);
  }
  if (!by_client && found.images[1].empty()) {
    throw bad_input(
        fmt::format(
            "{} holds no data that Covey reads{}", origin,
            found.others.empty() ? "" : ", only such files as " + printable(found.others[0].string())),
        fmt::format("name a folder of CSV files, LEAF files or CIFAR batches, or {}", kLayoutHint));
  }
  account_for_other_files(found.others, (files.paths[0] / "").parent_path());
  const std::vector<Path> paths = in_reading_order(std::move(found.images[by_client ? kByClient : 1]));

  Split split;
  split.reading.files = std::ssize(paths);
  split.reading.skipped_files = std::ssize(found.others);
  split.layout = ChannelOrder::ChannelsLast;
  const Picture form = common_form(paths, source, split.reading);
  float& divisor = split.reading.divisor;
  if (form.is_deep) {
    divisor = source.divisor != 0 ? source.divisor : source.is_settled ? UINT16_MAX : divisor_of_deep(paths);
  }
  // Bytes take a quarter of the memory, and 8 bits of a full range are what any other image has.
  const bool as_floats = form.is_deep && divisor != UINT16_MAX;
  split.x = {
      origin, as_floats ? kFloat32 : kUint8, {std::ssize(paths), form.height, form.width, form.channels}, {}};
  add_labels(paths, by_client, source, split);
  split.y.locate = [paths](int64_t example) { return printable(paths[example].string()); };

  const int64_t bytes = element_count(split.x.shape, split.x.type.bytes);
  require_memory(static_cast<double>(bytes), origin, "use fewer images, or scale them down with data.shape");
  split.x.bytes = large_vector<std::byte>(bytes);
  for_each_in_parallel(std::ssize(paths), [&](int64_t index) {
    Picture picture = read_picture(paths[index], Decode::Pixels);
    std::byte* target = &split.x.bytes[index * (bytes / std::ssize(paths))];
    as_floats ? fit(std::move(picture), form, divisor, reinterpret_cast<float*>(target))
              : fit(std::move(picture), form, reinterpret_cast<uint8_t*>(target));
  });
  return split;
}

}  // namespace covey
