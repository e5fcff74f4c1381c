#include <algorithm>

#include "base/error.h"
#include "base/log.h"
#include "base/text.h"
#include "base/units.h"
#include "data/folders.h"
#include "data/formats/formats.h"
#include "data/gather.h"
#include "data/images/image_list.h"
#include "data/images/picture.h"

namespace covey {
namespace {

constexpr int kByClient = 2;  // folders between the root and an image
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
                                                           ".jxl", ".npy", ".pbm", ".pgm", ".ppm"})) {
      continue;
    }
    throw bad_input(fmt::format("{} is a kind of image that Covey does not read", printable(path.string())),
                    "convert it to PNG, JPEG, TIFF, WebP or BMP, or remove it");
  }
  warn_of_skipped(others, "as only the images in a class's folder are read");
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

Split read_image_files(const FileSet& files, const SplitSource& source) {
  ImageList list{printable(source.paths[0].string()), {}};
  for (const Path& path : files.paths) list.images.push_back({path});
  Split split;
  split.y = {{list.origin, kUint8, {std::ssize(list.images)}, LargeBytes(list.images.size())}};
  read_images(list, source, split);
  return split;
}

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
  split.reading.skipped_files = std::ssize(found.others);
  split.x.origin = origin;
  add_labels(paths, by_client, source, split);
  ImageList list{origin, {}};
  for (const Path& path : paths) list.images.push_back({path});
  read_images(list, source, split);
  return split;
}

}  // namespace covey
