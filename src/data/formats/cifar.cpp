#include <algorithm>
#include <fstream>

#include "base/error.h"
#include "base/machine.h"
#include "base/text.h"
#include "base/units.h"
#include "data/formats/formats.h"
#include "data/gather.h"

namespace covey {
namespace {

constexpr int64_t kImageBytes = 3 * 32 * 32;

// A record is one label (CIFAR-10), or a coarse and a fine one (CIFAR-100), and then the image.
int label_bytes_of(const Path& path) {
  const int64_t size = require_readable(path);
  const bool fits_ten = size % (kImageBytes + 1) == 0;
  const bool fits_hundred = size % (kImageBytes + 2) == 0;
  if (size == 0 || (!fits_ten && !fits_hundred)) {
    throw bad_input(
        fmt::format("{} is truncated, or not a CIFAR batch: it has {}, expected whole records of 3,073 "
                    "(CIFAR-10) or 3,074 (CIFAR-100)",
                    printable(path.string()), format_count(size, "byte")),
        "unpack or download the file again");
  }
  const bool named_as_ten = path.filename().string().find("batch") != std::string::npos;
  return fits_ten && (!fits_hundred || named_as_ten) ? 1 : 2;
}

bool wants_coarse_label(const SplitSource& source, const Path& path, int label_bytes) {
  std::string label = join(source.labels);
  if (label.empty() && source.training != nullptr && source.training->format == "cifar") {
    label = source.training->fields.labels[0].name;
  }
  if (label.empty() || label == "label") return false;
  if (label_bytes == 2 && (label == "fine_label" || label == "coarse_label")) return label == "coarse_label";
  throw bad_input(
      fmt::format("{} has no label {}", printable(path.string()), in_quotes(label)),
      label_bytes == 2 ? "set label to fine_label or coarse_label" : "remove `label`: CIFAR-10 has only one");
}

// Empty, unless the file is there and lists as many as it should.
std::vector<std::string> class_names_in(const Path& path, int classes) {
  std::error_code unreachable;
  if (!std::filesystem::is_regular_file(path, unreachable)) return {};
  std::vector<std::string> names;
  for (std::string& line : split(read_file(path, kMiB), '\n')) {
    if (line.ends_with('\r')) line.pop_back();
    if (!line.empty()) names.push_back(printable(line));
  }
  if (std::ssize(names) != classes) names.clear();
  return names;
}

}  // namespace

Split read_cifar(const FileSet& files, const SplitSource& source) {
  const Path& first = files.paths[0];
  const int label_bytes = label_bytes_of(first);
  const bool coarse = wants_coarse_label(source, first, label_bytes);
  const int classes = label_bytes == 1 ? 10 : coarse ? 20 : 100;
  const std::string label_name = label_bytes == 1 ? "label" : coarse ? "coarse_label" : "fine_label";

  int64_t count = 0;
  for (const Path& path : files.paths) {
    if (label_bytes_of(path) != label_bytes) {
      throw bad_input(fmt::format("{} and {} have records of different sizes", printable(first.string()),
                                  printable(path.string())),
                      "use either CIFAR-10 or CIFAR-100");
    }
    count += require_readable(path) / (kImageBytes + label_bytes);
  }
  const std::string origin = printable(source.paths[0].string());
  Split split{{origin, kUint8, {count, 3, 32, 32}, {}}, {{origin, kUint8, {count}, {}}}, std::nullopt};
  // Reserved whole, but touched only as good records arrive.
  require_room(static_cast<double>(count) * kImageBytes, origin, "use fewer batches");
  split.x.bytes.reserve(count * kImageBytes);
  for (const Path& path : files.paths) {
    std::ifstream file(path, std::ios::binary);
    std::array<char, 2> labels{};
    for (int64_t record = 0; file.read(labels.data(), label_bytes); ++record) {
      const auto label = static_cast<uint8_t>(labels[coarse ? 0 : label_bytes - 1]);
      if (label >= classes) {
        throw bad_input(fmt::format("{} has the label {} in record {} (counted from 0), expected 0 to {}",
                                    printable(path.string()), label, record, classes - 1),
                        "check that it is a batch of CIFAR's binary version, or download it again");
      }
      append(split.y, label);
      file.read(reinterpret_cast<char*>(extend(split.x, kImageBytes)), kImageBytes);
    }
  }
  if (std::ssize(split.y.bytes) != count) {
    throw bad_input(fmt::format("cannot read all of {}", origin), "check the disk, and try again");
  }
  split.layout = ChannelOrder::ChannelsFirst;
  split.class_names = class_names_in(
      first.parent_path() / (label_bytes == 1 ? "batches.meta.txt" : label_name + "_names.txt"), classes);
  split.reading.files = std::ssize(files.paths);
  split.reading.fields.labels = {{label_name}};
  return split;
}

}  // namespace covey
