#include "data/images/image_list.h"

#include <algorithm>
#include <cstring>

#include "base/error.h"
#include "base/text.h"
#include "data/folders.h"
#include "data/gather.h"
#include "data/images/pictures.h"
#include "tensor/npy.h"

namespace covey {
namespace {

constexpr ElementType kInt16{ElementType::Kind::Signed, 2};

// One example's files as they were read, channels last.
struct WholeScan {
  Array values;
  std::vector<int16_t> mask;
  Voxel file_axes = {1, 2, 3};
};
using ScanReader = std::function<WholeScan(size_t example)>;

std::vector<Path> first_files(const ImageList& list) {
  std::vector<Path> paths(list.images.size());
  std::ranges::transform(list.images, paths.begin(), [](const std::vector<Path>& files) { return files[0]; });
  return paths;
}

// Where white is all that is not black, it is class 1. Beside other classes, 255 marks what is ignored.
void settle_white(std::span<int16_t> masks, int16_t padding) {
  if (std::ranges::all_of(
          masks, [&](int16_t label) { return label == 0 || label == UINT8_MAX || label == padding; }) &&
      padding != UINT8_MAX)
    std::ranges::replace(masks, UINT8_MAX, 1);
}

void settle_white(Array& masks, int16_t padding) {
  settle_white(
      std::span(reinterpret_cast<int16_t*>(masks.bytes.data()), masks.bytes.size() / sizeof(int16_t)),
      padding);
}

void append_mask(Array& masks, std::span<const int16_t> mask) {
  std::ranges::copy(std::as_bytes(mask), extend(masks, mask.size_bytes()));
}

Voxel as_voxel(std::span<const int64_t> sides) {
  Voxel voxel{1, 1, 1};
  std::ranges::copy(sides, voxel.end() - std::ssize(sides));
  return voxel;
}

void read_equal_scans(const ImageList& list, const ScanReader& read, bool is_predicted, Split& split) {
  Shape first;
  for (size_t example = 0; example < list.images.size(); ++example) {
    const WholeScan scan = read(example);
    if (example == 0) first = scan.values.shape;
    if (scan.values.shape != first) {
      throw bad_input(
          fmt::format("{} has shape {}, but {} has {}, channels last", scan.values.origin,
                      to_string(scan.values.shape), printable(list.images[0][0].string()), to_string(first)),
          list.masks.empty() ? "resample the volumes to one size"
                             : "train on parts of them, as with data.patches: {size: 64}");
    }
    std::ranges::copy(scan.values.bytes, extend(split.x, scan.values.bytes.size()));
    if (!list.masks.empty()) append_mask(split.y, scan.mask);
    if (!is_predicted) continue;
    const Voxel sides = split.scans.patch = as_voxel(std::span(first).first(first.size() - 1));
    split.scans.all.push_back({stem_of(list.images[example][0]), sides, sides, 0, {}, scan.file_axes});
  }
  split.x.shape = first;
  split.x.shape.insert(split.x.shape.begin(), std::ssize(list.images));
}

Shape patch_shape(const PatchRules& rules, size_t axes, const std::string& origin) {
  if (rules.size.size() == 1) return Shape(axes, rules.size[0]);
  if (rules.size.size() == axes) return rules.size;
  throw bad_input(fmt::format("data.patches.size has {} sides, and the scans of {} have {}",
                              rules.size.size(), origin, axes),
                  "give one size, or one for each axis");
}

void gather_scans(const ImageList& list, const ScanReader& read, const PatchRules& rules, Split& split) {
  Scans& scans = split.scans;
  const auto padding = static_cast<int16_t>(rules.ignored.value_or(0));
  scans.foreground = rules.foreground;
  for (size_t example = 0; example < list.images.size(); ++example) {
    WholeScan scan = read(example);
    const std::span sides = std::span(scan.values.shape).first(scan.values.shape.size() - 1);
    if (example == 0) {
      split.x.shape = patch_shape(rules, sides.size(), list.origin);
      scans.patch = as_voxel(split.x.shape);
      split.x.shape.push_back(scan.values.shape.back());
      scans.voxel_bytes = split.x.shape.back() * split.x.type.bytes;
    }
    if (scan.values.shape.back() != split.x.shape.back()) {
      throw bad_input(fmt::format("{} has {} channels, but the first scan has {}", scan.values.origin,
                                  scan.values.shape.back(), split.x.shape.back()),
                      "give every scan the same channels");
    }
    scan.mask.resize(volume_of(as_voxel(sides)));
    scans.add(stem_of(list.images[example][0]), as_voxel(sides), scan.values.bytes.data(), scan.mask.data(),
              padding);
    scans.all.back().file_axes = scan.file_axes;
  }
  settle_white(scans.masks, padding);
}

// Returns each example's scan.
std::vector<int> cut_examples(const SplitSource& source, Split& split) {
  const Scans& scans = split.scans;
  const int64_t voxels = volume_of(scans.patch);
  std::vector<int> origins;
  std::vector<float> labels(voxels);
  for (int scan = 0; scan < std::ssize(scans.all); ++scan) {
    for (const ScanTile& tile :
         source.role == "train" ? std::vector{ScanTile{scans.middle(scan), {}}} : scans.tiles(scan)) {
      scans.cut(scan, tile.corner, extend(split.x, voxels * scans.voxel_bytes), labels.data());
      for_each_voxel(source.patches.ignored ? scans.patch : Voxel(), [&](const Voxel& at) {
        if (at[0] < tile.overlap[0] || at[1] < tile.overlap[1] || at[2] < tile.overlap[2])
          labels[place_in(scans.patch, at)] = static_cast<float>(source.patches.ignored.value());
      });
      append_mask(split.y, std::vector<int16_t>(labels.begin(), labels.end()));
      origins.push_back(scan);
    }
  }
  split.x.shape.insert(split.x.shape.begin(), std::ssize(origins));
  return origins;
}

std::vector<int> read_patches(const ImageList& list, const ScanReader& read, const SplitSource& source,
                              Split& split) {
  if (list.masks.empty() && !source.ignores_labels)
    throw bad_input(fmt::format("data.patches is for scans with masks, and {} has none", list.origin),
                    "remove it");
  gather_scans(list, read, source.patches, split);
  std::vector<int> origins = cut_examples(source, split);
  if (source.role == "train") return origins;
  split.scans.values = {};
  split.scans.masks = {};
  if (!split.client) return origins;
  Column& owners = *split.client;
  const LargeBytes each = std::move(owners.bytes);
  for (const int scan : origins)
    std::copy_n(&each[scan * owners.type.bytes], owners.type.bytes, extend(owners, owners.type.bytes));
  owners.shape = {std::ssize(origins)};
  return origins;
}

ScanReader volume_reader(const ImageList& list, const SplitSource& source) {
  ensure(source.converter != nullptr, "volumes are read with a converter");
  return [&list, folder = source.converter->read_volumes(list.images, list.masks)](size_t example) {
    WholeScan scan{read_npy(*open_file(folder / fmt::format("{}.npy", example))), {}};
    scan.values.origin = printable(list.images[example][0].string());
    std::ranges::copy(read_npy(*open_file(folder / fmt::format("{}-axes.npy", example))).as<int64_t>(),
                      scan.file_axes.begin());
    if (list.masks.empty()) return scan;
    const Array mask = read_npy(*open_file(folder / fmt::format("{}-mask.npy", example)));
    scan.mask.resize(element_count(mask.shape));
    std::memcpy(scan.mask.data(), mask.bytes.data(), mask.bytes.size());
    return scan;
  };
}

ScanReader picture_reader(const ImageList& list, const PictureForm& form) {
  return [&list, form](size_t example) {
    const Path& path = list.images[example][0];
    const Picture size = read_picture(path, Decode::SizeOnly);
    WholeScan scan{
        {printable(path.string()), form.type(), {size.height, size.width, form.picture.channels}, {}}, {}};
    scan.values.bytes.resize(element_count(scan.values.shape, form.type().bytes));
    form.read(path, size, scan.values.bytes.data());
    if (!list.masks.empty()) scan.mask = read_mask(list.masks[example], path, size);
    return scan;
  };
}

void require_one_kind(const ImageList& list) {
  const Path& first = list.images[0][0];
  for (size_t example = 0; example < list.images.size(); ++example) {
    std::vector<Path> files = list.images[example];
    if (!is_nifti(first) && files.size() > 1) {
      throw bad_input(
          fmt::format("{} and {} would be one example, and only volumes can be joined as channels",
                      printable(files[0].string()), printable(files[1].string())),
          "give each example one image");
    }
    if (!list.masks.empty()) files.push_back(list.masks[example]);
    for (const Path& file : files) {
      if (is_nifti(file) == is_nifti(first)) continue;
      throw bad_input(fmt::format("only one of {} and {} is a NIfTI volume", printable(first.string()),
                                  printable(file.string())),
                      "use volumes alone, or pictures alone");
    }
  }
}

}  // namespace

void read_images(const ImageList& list, const SplitSource& source, Split& split) {
  require_one_kind(list);
  const std::vector<Path> paths = first_files(list);
  const bool are_volumes = is_nifti(paths[0]);
  const bool has_patches = !source.patches.size.empty();
  const PictureForm form = are_volumes ? PictureForm() : common_form(paths, source, split.reading);
  split.reading.format = are_volumes ? "volumes" : "images";
  split.reading.files = std::ssize(paths);
  split.reading.has_masks = !list.masks.empty();
  split.layout = ChannelOrder::ChannelsLast;
  split.x = {list.origin, are_volumes ? kFloat32 : form.type(), {}, {}};
  if (!list.masks.empty() || has_patches) split.y = {{"a mask of " + list.origin, kInt16, {}, {}}};
  std::vector<int> origins;
  if (has_patches) {
    origins = read_patches(list, are_volumes ? volume_reader(list, source) : picture_reader(list, form),
                           source, split);
  } else if (are_volumes) {
    read_equal_scans(list, volume_reader(list, source), source.ignores_labels, split);
  } else {
    split.x = read_pictures(paths, form, list.origin);
    for (size_t example = 0; example < list.masks.size(); ++example)
      append_mask(split.y, read_mask(list.masks[example], paths[example], form.picture));
  }
  if (!list.masks.empty() && !has_patches)
    settle_white(split.y, static_cast<int16_t>(source.patches.ignored.value_or(0)));
  if (!list.masks.empty() || has_patches)
    split.y.shape.assign(split.x.shape.begin(), split.x.shape.end() - 1);
  split.y.locate = [files = list.masks.empty() || source.ignores_labels ? paths : list.masks,
                    origins](int64_t example) {
    return printable(files[origins.empty() ? example : origins[example]].string());
  };
}

}  // namespace covey
