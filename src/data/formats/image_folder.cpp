#include <algorithm>
#include <atomic>
#include <exception>
#include <set>

#include "base/log.h"
#include "base/machine.h"
#include "base/text.h"
#include "base/units.h"
#include "data/folders.h"
#include "data/formats/formats.h"
#include "data/formats/picture.h"
#include "data/gather.h"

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
    (depth > 0 && has_image_name(file) ? found.images[depth] : found.others).push_back(std::move(file));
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

// Other kinds of image are skipped like any stray file, but are unlikely to be strays.
void warn_of_other_images(const std::vector<Path>& others) {
  const std::set<std::string> kinds{".bmp", ".dcm", ".gif", ".heic", ".jpeg", ".jpg",
                                    ".pgm", ".png", ".ppm", ".tif",  ".tiff", ".webp"};
  const auto is_image = [&](const Path& path) { return kinds.contains(extension_of(path)); };
  const auto first = std::ranges::find_if(others, is_image);
  if (first == others.end()) return;
  log::warning(fmt::format("skipped {}, such as {}; only PNG and JPEG files in a class's folder are read",
                           format_count(std::ranges::count_if(others, is_image), "image"),
                           printable(first->string())));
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
  warn_of_other_images(found.others);
  const std::vector<Path> paths = in_reading_order(std::move(found.images[by_client ? kByClient : 1]));

  Split split;
  split.reading.files = std::ssize(paths);
  split.reading.skipped_files = std::ssize(found.others);
  split.layout = ChannelOrder::ChannelsLast;
  const Picture form = common_form(paths, source, split.reading);
  split.x = {origin, kUint8, {std::ssize(paths), form.height, form.width, form.channels}, {}};
  add_labels(paths, by_client, source, split);
  split.y.locate = [paths](int64_t example) { return printable(paths[example].string()); };

  const int64_t bytes = element_count(split.x.shape);
  require_memory(static_cast<double>(bytes), origin, "use fewer images, or scale them down with data.shape");
  split.x.bytes = large_vector<std::byte>(bytes);
  for_each_in_parallel(std::ssize(paths), [&](int64_t index) {
    const Picture picture =
        fitted(read_picture(paths[index], Decode::Pixels), form.channels, form.height, form.width);
    std::memcpy(&split.x.bytes[index * picture.pixels.size()], picture.pixels.data(), picture.pixels.size());
  });
  return split;
}

}  // namespace covey
