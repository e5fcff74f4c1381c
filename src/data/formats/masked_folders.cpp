#include "data/formats/masked_folders.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "data/folders.h"
#include "data/formats/formats.h"
#include "data/gather.h"
#include "data/images/image_list.h"

namespace covey {
namespace {

using FolderNames = std::initializer_list<std::string_view>;
const FolderNames kImageWords{"images", "image", "imgs", "img", "volumes", "volume", "scans"};
const FolderNames kMaskWords{"masks",        "mask", "labels",      "label", "segmentations",
                             "segmentation", "seg",  "annotations", "gt"};

// The Medical Segmentation Decathlon and nnU-Net end the names with Tr and Ts.
std::optional<Path> folder_named(const Listing& listing, FolderNames words, std::string_view ending) {
  for (const Path& folder : listing.folders) {
    const std::string name = lower_case(folder.filename().string());
    const auto is_it = [&](std::string_view word) { return name == fmt::format("{}{}", word, ending); };
    if (std::ranges::any_of(words, is_it)) return folder;
  }
  return std::nullopt;
}

std::optional<FolderPair> pair_in(const Path& folder, const SplitSource& source) {
  const Listing listing = list_folder(folder);
  for (const char* ending : {source.role == "train" ? "tr" : "ts", ""}) {
    const std::optional<Path> images = folder_named(listing, kImageWords, ending);
    const std::optional<Path> masks = folder_named(listing, kMaskWords, ending);
    if (images && masks && holds_images(*masks)) return FolderPair{*images, *masks, ""};
    if (images && source.ignores_labels) return FolderPair{*images, {}, ""};
  }
  if (!folder_named(listing, kMaskWords, "tr")) return std::nullopt;
  throw bad_input(
      fmt::format("{} has labelsTr, and no images with labels for data.{}", printable(folder.string()),
                  source.role),
      "name the test data's folders images and labels, or imagesTs and labelsTs; or score on a share of the "
      "training data, with evaluate.holdout");
}

// What an image's name shares with its mask's: case_7 of case_7_0000.nii.gz, Case-7_mask.png and
// img_case_7.png.
std::string case_of(const Path& file, bool may_have_channel) {
  std::string stem = lower_case(stem_of(file));
  if (may_have_channel && stem.size() > 5 && stem.substr(stem.size() - 5, 4) == "_000")
    stem.resize(stem.size() - 5);
  std::ranges::replace_if(
      stem, [](char letter) { return letter == '-' || letter == ' ' || letter == '.'; }, '_');
  std::vector<std::string> words = split(stem, '_');
  for (std::string& word : words) {
    const size_t digits = std::min(word.find_first_of("0123456789"), word.size());
    if (std::ranges::count(kImageWords, word.substr(0, digits)) +
            std::ranges::count(kMaskWords, word.substr(0, digits)) >
        0)
      word.erase(0, digits);
  }
  std::erase(words, "");
  return join(words, "_");
}

std::vector<Path> images_in(const Path& folder) {
  Listing listing = list_folder(folder);
  std::vector<Path> images;
  for (Path& file : listing.files)
    (has_image_name(file) ? images : listing.folders).push_back(std::move(file));
  warn_of_skipped(listing.folders, "as only its own images are read");
  if (images.empty())
    throw bad_input(printable(folder.string()) + " holds no images",
                    "put PNG, JPEG, TIFF or NIfTI files there");
  return images;
}

// `case_0000` is the first of a scan's channels, and so on.
bool is_channel(const Path& file, size_t number) {
  return is_nifti(file) && stem_of(file).ends_with(fmt::format("_{:04}", number));
}

void add_pair(const FolderPair& pair, const SplitSource& source, ImageList& list) {
  const auto unpaired = [](const Path& file, const char* lack, const Path& folder) {
    return bad_input(
        fmt::format("{} has no {} in {}", printable(file.string()), lack, printable(folder.string())),
        "give an image and its mask one name, or list the pairs in a table");
  };
  std::map<std::string, Path> masks;
  for (const Path& mask : pair.masks.empty() ? std::vector<Path>() : images_in(pair.masks)) {
    const auto [other, is_new] = masks.emplace(case_of(mask, false), mask);
    if (is_new) continue;
    throw bad_input(fmt::format("{} and {} could be masks of one image", printable(other->second.string()),
                                printable(mask.string())),
                    "keep one, or list the pairs in a table");
  }
  std::map<std::string, size_t> examples;
  for (const Path& image : images_in(pair.images)) {
    const std::string whole = case_of(image, false);
    const bool may_be_channel =
        is_nifti(image) &&
        (pair.masks.empty() ? source.shape.empty() || source.shape[0] > 1 : !masks.contains(whole));
    const std::string name = case_of(image, may_be_channel);
    if (!pair.masks.empty() && !masks.contains(name)) throw unpaired(image, "mask", pair.masks);
    const auto [example, is_new] = examples.emplace(name, list.images.size());
    if (is_new) list.images.emplace_back();
    if (is_new && !pair.masks.empty()) list.masks.push_back(masks.at(name));
    std::vector<Path>& files = list.images[example->second];
    if (!is_new && !(is_channel(files[0], 0) && is_channel(image, files.size()))) {
      throw bad_input(
          fmt::format("{} and {} seem to be of one scan", printable(files.back().string()),
                      printable(image.string())),
          "remove one; a volume's channels must end in _0000, _0001 and so on, with none left out");
    }
    files.push_back(image);
  }
  for (const auto& [name, mask] : masks) {
    if (!examples.contains(name)) throw unpaired(mask, "image", pair.images);
  }
}

}  // namespace

std::vector<FolderPair> find_folder_pairs(const Path& folder, const SplitSource& source) {
  if (const std::optional<FolderPair> pair = pair_in(folder, source)) return {*pair};
  const Listing listing = list_folder(folder);
  if (source.ignores_labels && listing.folders.empty() && std::ranges::any_of(listing.files, has_image_name))
    return {{folder, {}, ""}};
  std::vector<FolderPair> pairs;
  std::vector<Path> others;
  for (const Path& inner : listing.folders) {
    const std::optional<FolderPair> pair = pair_in(inner, source);
    pair ? pairs.push_back({pair->images, pair->masks, inner.filename()}) : others.push_back(inner);
  }
  if (pairs.empty()) return {};
  for (const Path& other : others) {
    if (holds_images(other) || !list_folder(other).folders.empty())
      throw bad_input(
          printable(other.string()) + " has no folders of images and masks, unlike those beside it",
          "name its folders images and masks");
  }
  return pairs;
}

Split read_folder_pairs(const std::vector<FolderPair>& pairs, const SplitSource& source) {
  ImageList list{printable(source.paths[0].string()), {}};
  Names clients(list.origin);
  for (const FolderPair& pair : pairs) {
    add_pair(pair, source, list);
    if (!pair.client.empty()) clients.add(pair.client, std::ssize(list.images) - clients.size());
  }
  Split split;
  if (clients.size() > 0) split.client = clients.as_ids();
  split.y = {{list.origin, kUint8, {std::ssize(list.images)}, LargeBytes(list.images.size())}};
  read_images(list, source, split);
  return split;
}

Split read_masked_folders(const FileSet& files, const SplitSource& source) {
  const std::vector<FolderPair> pairs = find_folder_pairs(files.paths[0], source);
  std::vector<Path> others =
      pairs[0].client.empty() ? std::vector<Path>() : list_folder(files.paths[0]).folders;
  for (const FolderPair& pair : pairs) std::erase(others, pair.images.parent_path());
  warn_of_skipped(others, "as only folders with images and masks are clients");
  return read_folder_pairs(pairs, source);
}

}  // namespace covey
